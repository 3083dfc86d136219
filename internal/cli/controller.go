package cli

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/go-logr/zapr"
	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"sheaf.dev/sheaf/internal/disruption/surge"
	"sheaf.dev/sheaf/internal/server"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	"sheaf.dev/sheaf/pkg/bundlec"
)

func newControllerCommand() *cobra.Command {
	var (
		o          server.Options
		logLevel   string
		selector   string
		webhookURL string
	)
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	cmd := &cobra.Command{
		Use:   "controller",
		Short: "Run the controller",
		Example: `  # Run against the current kubeconfig context
  sheaf controller

  # Serve one namespace, with debug logs
  sheaf controller --namespace prod --log-level debug`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if o.Workers < 1 {
				return fmt.Errorf("--workers must be at least 1, not %d", o.Workers)
			}
			if err := routeLogs(logLevel); err != nil {
				return err
			}
			var err error
			o.BundleSelector, err = labels.Parse(selector)
			if err != nil {
				return fmt.Errorf("--bundle-selector: %w", err)
			}
			if name := o.DefaultServiceAccount; name != "" && len(validation.IsDNS1123Subdomain(name)) > 0 {
				return fmt.Errorf("--default-service-account: %q is not the name of a service account", name)
			}
			if o.Namespace != "" && len(validation.IsDNS1123Label(o.Namespace)) > 0 {
				return fmt.Errorf("--namespace: %q is not the name of a namespace", o.Namespace)
			}
			if o.EnableTemplates && (o.Namespace != "" || selector != "") {
				return errors.New("--enable-templates cannot be combined with --namespace or --bundle-selector, because a rollout must see every instance and its Bundle")
			}
			loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{})
			cfg, err := loader.ClientConfig()
			if err != nil {
				return fmt.Errorf("finding the cluster: %w", err)
			}
			o.LeaseNamespace, _, err = loader.Namespace()
			if err != nil {
				return fmt.Errorf("finding the namespace for the Lease: %w", err)
			}
			if err := completeSurge(&o, webhookURL); err != nil {
				return err
			}
			return server.Run(cmd.Context(), cfg, o)
		},
	}

	flags := cmd.Flags()
	flags.StringVar(&rules.ExplicitPath, "kubeconfig", "", "kubeconfig file (default: $KUBECONFIG, ~/.kube/config, then the pod's service account)")
	flags.StringVarP(&o.Namespace, "namespace", "n", "", "serve only the Bundles of this namespace (default: all)")
	flags.StringVar(&selector, "bundle-selector", "", "serve only the Bundles that match this label selector, as one shard")
	flags.BoolVar(&o.LeaderElect, "leader-elect", false, "work only while holding the shard's Lease, in the pod's or the kubeconfig's namespace")
	flags.StringVar(&o.DefaultServiceAccount, "default-service-account", "", "service account, in the Bundle's namespace, for Bundles that name none; any other then needs the annotation "+v1.AnnotationAllowBundles+"=true")
	flags.BoolVar(&o.EnableDrain, "enable-drain", false, "serve NodeDrains; turn it on for one shard only")
	flags.BoolVar(&o.EnableSurge, "enable-surge", false, "replace a protected Deployment's pod before any eviction of it; turn it on for one shard only")
	flags.DurationVar(&o.Webhook.Timeout, "surge-timeout", surge.DefaultTimeout, "how long an eviction waits for a replacement")
	flags.IntVar(&o.Webhook.MaxPerRequester, "surge-max-per-requester", 1, "moves that one user's evictions may have under way, from nodes that are not cordoned or tainted")
	flags.Uint16Var(&o.Webhook.Port, "webhook-port", 9443, "with --webhook-service: the port at which the eviction webhook listens")
	flags.StringVar(&webhookURL, "webhook-url", "", "outside a cluster: serve the eviction webhook at this https address, and register it")
	flags.StringVar(&o.Webhook.Service.Name, "webhook-service", "", "in a cluster: the chart's Service for the eviction webhook")
	flags.BoolVar(&o.EnableTemplates, "enable-templates", false, "serve BundleTemplates and their instances")
	flags.StringSliceVar(&o.TemplateGroups, "template-groups", nil, "API groups that templates may use (default: any)")
	flags.IntVar(&o.Workers, "workers", bundlec.DefaultWorkers, "Bundles reconciled at once")
	flags.BoolVar(&o.InstallCRDs, "install-crds", true, "create or upgrade Sheaf's CRDs at start; false only checks them")
	flags.StringToStringVar(&o.CRDAnnotations, "crd-annotation", nil, "key=value to set on Sheaf's CRDs; may be repeated")
	flags.StringVar(&logLevel, "log-level", "info", "debug, info, warn or error")
	flags.StringVar(&o.MetricsAddress, "metrics-bind-address", ":8080", "address of /metrics; 0 turns it off")
	flags.StringVar(&o.ProbeAddress, "health-probe-bind-address", ":8081", "address of /healthz and /readyz; 0 turns them off")
	flags.StringVar(&o.PprofAddress, "pprof-bind-address", "", "address of /debug/pprof/ (default: off)")
	return cmd
}

func completeSurge(o *server.Options, webhookURL string) (err error) {
	w := &o.Webhook
	w.Namespace, w.Service.Namespace = o.Namespace, o.LeaseNamespace
	switch {
	case !o.EnableSurge && webhookURL+w.Service.Name != "":
		return errors.New("--webhook-url and --webhook-service need --enable-surge")
	case o.EnableSurge && (webhookURL == "") == (w.Service.Name == ""):
		return errors.New("--enable-surge needs --webhook-url, such as https://127.0.0.1:9443, or the chart's --webhook-service, and not both")
	case w.Timeout <= 0 || w.Timeout > 24*time.Hour:
		return fmt.Errorf("--surge-timeout must be positive and at most 24h, not %s", w.Timeout)
	case w.MaxPerRequester < 1:
		return fmt.Errorf("--surge-max-per-requester must be at least 1, not %d", w.MaxPerRequester)
	case w.Port == 0:
		return errors.New("--webhook-port must not be 0")
	case webhookURL == "":
		return nil
	}
	w.URL, err = url.Parse(webhookURL)
	if err != nil || w.URL.Hostname() == "" || strings.TrimSuffix(webhookURL, "/") != "https://"+w.URL.Host {
		return fmt.Errorf("--webhook-url: %q is not an https address with no path, such as https://127.0.0.1:9443", webhookURL)
	}
	return nil
}

// routeLogs sends the output of logr and klog to zap. Debug is only verbosity 1, because
// at higher levels client-go logs request bodies, including Secrets.
func routeLogs(level string) error {
	config := zap.NewProductionConfig()
	if err := config.Level.UnmarshalText([]byte(level)); err != nil {
		return fmt.Errorf("--log-level: %w", err)
	}
	config.Sampling, config.DisableStacktrace, config.DisableCaller = nil, true, true
	config.EncoderConfig.EncodeTime = zapcore.ISO8601TimeEncoder
	logger, err := config.Build(zap.WrapCore(func(core zapcore.Core) zapcore.Core { return lazyCore{core} }))
	if err != nil {
		return err
	}
	log.SetLogger(zapr.NewLogger(logger))
	klog.SetLoggerWithOptions(zapr.NewLogger(logger), klog.ContextualLogger(true))
	return nil
}

// lazyCore encodes the fields of a logger only when it logs. Every reconcile makes loggers, and few use them.
type lazyCore struct{ zapcore.Core }

func (c lazyCore) With(fields []zapcore.Field) zapcore.Core {
	return lazyCore{zapcore.NewLazyWith(c.Core, fields)}
}
