// Operator simulates the database operator of the webapp example. It does not
// start a database. It only gives each Database an address and marks it Ready.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

// database is the part of a Database that the operator writes.
type database struct {
	Status struct {
		Host       string             `json:"host"`
		Port       int64              `json:"port"`
		Conditions []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

func main() {
	flag.Parse() // controller-runtime declares --kubeconfig.
	ctrl.SetLogger(zap.New())
	if err := run(ctrl.SetupSignalHandler()); err != nil {
		fmt.Fprintln(os.Stderr, "operator:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	cfg, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	mgr, err := ctrl.NewManager(cfg, ctrl.Options{Metrics: metricsserver.Options{BindAddress: "0"}})
	if err != nil {
		return err
	}
	if err := ctrl.NewControllerManagedBy(mgr).For(newDatabase()).Complete(provisioner{mgr.GetClient()}); err != nil {
		return err
	}
	return mgr.Start(ctx)
}

func newDatabase() *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{"apiVersion": "db.example.com/v1", "kind": "Database"}}
}

type provisioner struct{ client client.Client }

// Reconcile reports a Database Ready at its current generation.
func (p provisioner) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	object := newDatabase()
	if err := p.client.Get(ctx, req.NamespacedName, object); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	var db database
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &db); err != nil {
		return ctrl.Result{}, err
	}
	changed := meta.SetStatusCondition(&db.Status.Conditions, metav1.Condition{
		Type:               "Ready",
		Status:             metav1.ConditionTrue,
		Reason:             "Provisioned",
		Message:            "the database accepts connections",
		ObservedGeneration: object.GetGeneration(),
	})
	if !changed {
		return ctrl.Result{}, nil
	}
	db.Status.Host = fmt.Sprintf("%s.%s.db.example.com", req.Name, req.Namespace)
	db.Status.Port = 5432

	status, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&db.Status)
	if err != nil {
		return ctrl.Result{}, err
	}
	object.Object["status"] = status
	return ctrl.Result{}, client.IgnoreNotFound(p.client.Status().Update(ctx, object))
}
