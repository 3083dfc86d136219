package main

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"hash/crc32"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
)

// Measures of the scenario "hostile".
const (
	newAlone         = "a new Bundle ready, alone, ms"
	newDuringArrival = "the same while hostile Bundles get their first pass, ms"
	newBesideHostile = "the same afterwards, ms"
	hostileMemory    = "peak memory beside hostile Bundles, MB"
	hostileCPU       = "cores used beside them afterwards"
)

// ofEachKind is how many Bundles there are of each hostile kind.
const ofEachKind = 20

// hostileKinds each return the spec of one Bundle, as JSON.
var hostileKinds = map[string]func(name string) string{
	"multiplying": func(name string) string {
		copies := strings.Repeat("!{v}", 1000)
		return resources(declared(name+"-a", strings.Repeat("x", 1000), ""),
			declared(name+"-b", copies, takesKey(name+"-a")), declared(name+"-c", copies, takesKey(name+"-b")))
	},
	"deep": func(name string) string {
		return resources(strings.Replace(declared(name, "", ""), `{"key": ""}`, strings.Repeat("[", 9994)+strings.Repeat("]", 9994), 1))
	},
	"looping": func(name string) string {
		references := generate(300, func(i int) string {
			return fmt.Sprintf(`{"name": "v%d", "resource": %q, "expression": "[lists.range(50)].all(l, l.all(a, l.all(b, l.all(c, c > -%[1]d - %[3]d))))"}`, i, name+"-a", crc32.ChecksumIEEE([]byte(name)))
		})
		return resources(declared(name+"-a", "", ""), declared(name+"-b", "", strings.Join(references, ",")))
	},
	"refused": func(name string) string {
		return resources(generate(400, func(i int) string { return declared(fmt.Sprint(name, "-", i), strings.Repeat("x", 3100), "") })...)
	},
	"bulky": func(name string) string {
		return resources(generate(500, func(i int) string { return declared(fmt.Sprint(name, "-", i), strings.Repeat("x", 2880), "") })...)
	},
	"dense": func(name string) string {
		object := func(i int) string { return fmt.Sprint(name, "-with-a-longer-name-", i) }
		return resources(generate(220, func(i int) string {
			return declared(object(i), "", strings.Join(generate(i, func(j int) string { return fmt.Sprintf(`{"resource": %q}`, object(j)) }), ","))
		})...)
	},
	"unauthorised": func(name string) string {
		return `"serviceAccountName": "absent", ` + resources(generate(1000, func(i int) string { return external(fmt.Sprint(name, "-", i), "kube-system") })...)
	},
	"conflicting": func(name string) string { return resources(declared(name, "", "")) },
	"dependent": func(name string) string {
		return resources(append(generate(100, func(i int) string { return declared(fmt.Sprint(name, "-", i), "!{v}", takesKey("busy")) }), external("busy", ""))...)
	},
}

func generate(n int, item func(int) string) (items []string) {
	for i := range n {
		items = append(items, item(i))
	}
	return items
}

func resources(items ...string) string { return `"resources": [` + strings.Join(items, ",") + `]` }

func declared(name, value, references string) string {
	return fmt.Sprintf(`{"name": %q, "references": [%s], "spec": {"object": {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": %[1]q}, "data": {"key": %[3]q}}}}`, name, references, value)
}

func external(name, namespace string) string {
	return fmt.Sprintf(`{"name": %q, "spec": {"reference": {"apiVersion": "v1", "kind": "ConfigMap", "name": %[1]q, "namespace": %q}}}`, name, namespace)
}

func takesKey(source string) string {
	return fmt.Sprintf(`{"name": "v", "resource": %q, "path": "data.key"}`, source)
}

// hostile times ordinary new Bundles, alone and beside Bundles that would each take the controller for themselves.
func hostile(ctx context.Context, r *rig) error {
	const namespace = "hostile"
	clients := kubernetes.NewForConfigOrDie(r.Config)
	r.watched = metav1.NamespaceDefault
	stopWebhook, err := refuseInNamespace(ctx, clients, namespace)
	if err != nil {
		return err
	}
	defer stopWebhook()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	busy := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "busy"}, Data: map[string]string{"key": "value"}}
	if _, err := clients.CoreV1().ConfigMaps(namespace).Create(ctx, busy, metav1.CreateOptions{}); err != nil {
		return err
	}
	go wait.NonSlidingUntilWithContext(ctx, func(ctx context.Context) {
		busy.Data["unused"] = time.Now().String()
		_, _ = clients.CoreV1().ConfigMaps(namespace).Update(ctx, busy, metav1.UpdateOptions{}) // The next one makes up for a failure.
	}, time.Second/20)

	serial := 0
	sample := func(measure string, enough func(samples int) bool) error {
		var samples []float64
		for ; !enough(len(samples)); serial++ {
			seconds, err := r.converge(ctx, 1, func(int) *unstructured.Unstructured { return usualBundle(bundleName(serial)) })
			if err != nil {
				return err
			}
			samples = append(samples, 1000*seconds)
			time.Sleep(time.Second / 2) // The samples are spread, so that they add little load.
		}
		r.add(measure, median(samples))
		return nil
	}
	forty := func(samples int) bool { return samples == 40 }
	if err := errors.Join(r.startController(ctx, "--enable-templates"), r.define(ctx, instanceOf("probe"), quadraticTemplate()), sample(newAlone, forty), r.stopController()); err != nil {
		return err
	}

	// The controller is down while they are stored, so that it meets them all at once.
	for kind, spec := range hostileKinds {
		for i := range ofEachKind {
			name := fmt.Sprint(kind, i)
			if err := postBundle(ctx, clients, namespace, name, spec(name)); err != nil {
				return err
			}
		}
	}
	costly, err := r.storeCostly(ctx, namespace)
	if err != nil {
		return err
	}
	if err := r.startController(ctx, "--enable-templates"); err != nil {
		return err
	}
	if err := sample(newDuringArrival, func(samples int) bool {
		return samples > 0 && r.controller.hasReportedOn(ctx, len(hostileKinds)*ofEachKind+costly+serial)
	}); err != nil {
		return err
	}
	start := time.Now()
	before, beforeErr := r.controller.cpuSeconds()
	err = sample(newBesideHostile, forty)
	after, afterErr := r.controller.cpuSeconds()
	r.add(hostileCPU, (after-before)/time.Since(start).Seconds())
	return errors.Join(err, beforeErr, afterErr, r.notePeakMemory(hostileMemory))
}

// postBundle does not decode the response, which may be too deep for that.
func postBundle(ctx context.Context, clients *kubernetes.Clientset, namespace, name, spec string) error {
	body := fmt.Sprintf(`{"apiVersion": "sheaf.dev/v1", "kind": "Bundle", "metadata": {"name": %q}, "spec": {%s}}`, name, spec)
	if _, err := clients.RESTClient().Post().AbsPath("/apis/sheaf.dev/v1/namespaces", namespace, "bundles").
		SetHeader("Content-Type", "application/json").Body([]byte(body)).DoRaw(ctx); err != nil {
		return fmt.Errorf("creating Bundle %s: %w", name, err)
	}
	return nil
}

// refuseInNamespace creates a namespace in which a webhook refuses the ConfigMaps of two of the hostile kinds.
func refuseInNamespace(ctx context.Context, clients kubernetes.Interface, namespace string) (stop func(), err error) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(out http.ResponseWriter, req *http.Request) {
		var review admissionv1.AdmissionReview
		if json.NewDecoder(req.Body).Decode(&review) != nil {
			return
		}
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID}
		switch name := review.Request.Name; {
		case strings.HasPrefix(name, "refused"):
			review.Response.Result = &metav1.Status{Code: http.StatusForbidden, Message: strings.Repeat("against the policy; ", 100)}
		case strings.HasPrefix(name, "conflicting"):
			review.Response.Result = &metav1.Status{Code: http.StatusConflict, Reason: metav1.StatusReasonConflict, Message: "try again"}
		default:
			review.Response.Allowed = true
		}
		review.Request = nil
		_ = json.NewEncoder(out).Encode(review) // The server reports a broken answer.
	}))
	labels := map[string]string{group + "/refuse": "true"}
	_, namespaceErr := clients.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace, Labels: labels}}, metav1.CreateOptions{})
	_, err = clients.AdmissionregistrationV1().ValidatingWebhookConfigurations().Create(ctx, &registrationv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: namespace},
		Webhooks: []registrationv1.ValidatingWebhook{{
			Name:              group,
			ClientConfig:      registrationv1.WebhookClientConfig{URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})},
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: labels},
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Create},
				Rule:       registrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"configmaps"}},
			}},
			AdmissionReviewVersions: []string{"v1"}, SideEffects: new(registrationv1.SideEffectClassNone),
		}},
	}, metav1.CreateOptions{})
	return server.Close, errors.Join(namespaceErr, err)
}
