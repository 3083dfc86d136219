package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc" // A kubeconfig may name this provider, as for kubectl.
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"sheaf.dev/sheaf/internal/bundle/diff"
	"sheaf.dev/sheaf/internal/cli/apply"
	"sheaf.dev/sheaf/internal/disruption/surge"
	"sheaf.dev/sheaf/internal/kube/shallow"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// silenceLog runs once, since SetLogger is not safe for concurrent use.
var silenceLog = sync.OnceFunc(func() { log.SetLogger(logr.Discard()) })

// connection is kubectl's connection flags. They come from clientcmd, because
// cli-runtime would link all of kustomize into the controller, which costs memory.
type connection struct {
	clientcmd.ClientConfig
	overrides *clientcmd.ConfigOverrides
}

// addConnection adds the flags. Help shows only those in daily use.
func addConnection(cmd *cobra.Command) connection {
	rules, overrides := clientcmd.NewDefaultClientConfigLoadingRules(), &clientcmd.ConfigOverrides{}
	c := connection{clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides), overrides}
	flags, names := pflag.NewFlagSet("", pflag.ContinueOnError), clientcmd.RecommendedConfigOverrideFlags("")
	names.ClusterOverrideFlags.APIServer.ShortName = "s"
	clientcmd.BindOverrideFlags(overrides, flags, names)
	flags.StringVar(&rules.ExplicitPath, clientcmd.RecommendedConfigPathFlag, "", "Path to the kubeconfig file")
	flags.VisitAll(func(f *pflag.Flag) {
		f.Hidden = !slices.Contains([]string{"kubeconfig", "context", "namespace"}, f.Name)
	})
	cmd.Flags().AddFlagSet(flags)
	return c
}

// client returns a client with no cache.
func (c connection) client() (client.Client, error) {
	cfg, err := c.ClientConfig.ClientConfig()
	if err != nil {
		return nil, err
	}
	// A warning may quote a secret value.
	cfg.QPS, cfg.WarningHandlerWithContext = -1, rest.NoWarnings{}
	silenceLog()
	scheme := runtime.NewScheme()
	if err := errors.Join(clientscheme.AddToScheme(scheme), apiextv1.AddToScheme(scheme), v1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	return client.New(shallow.Config(cfg), client.Options{Scheme: scheme, FieldOwner: apply.Manager})
}

// dryRun returns the cluster for previews. The reader must have come from client.
func (c connection) dryRun(reader client.Client) (diff.Cluster, error) {
	cfg, _ := c.ClientConfig.ClientConfig() // The reader was made from it.
	return diff.Connect(cfg, reader)
}

func (c connection) evictor() (surge.Evictor, error) {
	cfg, err := c.ClientConfig.ClientConfig()
	if err != nil {
		return surge.Evictor{}, err
	}
	cfg.QPS = -1
	return surge.NewEvictor(cfg)
}

// complete completes an argument with the names of a kind's objects.
func (c connection) complete(kind schema.GroupVersionKind) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, _ string) (names []cobra.Completion, _ cobra.ShellCompDirective) {
		var list metav1.PartialObjectMetadataList
		list.SetGroupVersionKind(kind)
		namespace, _, _ := c.Namespace()
		if cluster, err := c.client(); err == nil && cluster.List(cmd.Context(), &list, client.InNamespace(namespace)) == nil {
			for _, item := range list.Items {
				names = append(names, item.Name)
			}
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

// advise adds the fix to the error that a cluster without Sheaf gives.
func advise(err error) error {
	if meta.IsNoMatchError(err) && strings.Contains(err.Error(), v1.GroupVersion.Group) {
		return fmt.Errorf("%w; install Sheaf in this cluster, with --enable-drain for NodeDrains and --enable-templates for templates", err)
	}
	return err
}
