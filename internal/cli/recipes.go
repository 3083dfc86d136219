package cli

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/discovery"

	"sheaf.dev/sheaf/internal/cli/manifest"
	"sheaf.dev/sheaf/internal/cli/pack"
	"sheaf.dev/sheaf/internal/cli/recipe"
	"sheaf.dev/sheaf/internal/cli/validate"
)

// forRecipes returns the cluster that Recipes are packed for.
func (c connection) forRecipes() (*recipe.Server, error) {
	cluster, err := c.client()
	if err != nil {
		return nil, err
	}
	auth, server, context := c.overrides.AuthInfo, c.overrides.ClusterInfo, c.overrides.Context
	if context.Cluster+context.AuthInfo+auth.ClientCertificate+auth.ClientKey+auth.Username+auth.ImpersonateUID+server.ProxyURL != "" {
		return nil, errors.New("a connection flag is set that Helm does not have, so it would reach another cluster or user; use a context of the kubeconfig")
	}
	// Every variable is set, even if empty, so that the user's own environment cannot send Helm to another cluster.
	s := &recipe.Server{Client: cluster, HelmEnv: []string{
		"HELM_KUBECONTEXT=" + c.overrides.CurrentContext, "HELM_KUBEAPISERVER=" + server.Server, "HELM_KUBECAFILE=" + server.CertificateAuthority,
		"HELM_KUBETLS_SERVER_NAME=" + server.TLSServerName, "HELM_KUBEINSECURE_SKIP_TLS_VERIFY=" + strconv.FormatBool(server.InsecureSkipTLSVerify),
		"HELM_KUBETOKEN=" + auth.Token, "HELM_KUBEASUSER=" + auth.Impersonate, "HELM_KUBEASGROUPS=" + strings.Join(auth.ImpersonateGroups, ","),
	}}
	if file := c.ConfigAccess().GetExplicitFile(); file != "" {
		s.HelmEnv = append(s.HelmEnv, "KUBECONFIG="+file)
	}
	cfg, _ := c.ClientConfig.ClientConfig() // The client was made from it.
	cfg.QPS = -1
	return s, s.Discover(discovery.NewDiscoveryClientForConfigOrDie(cfg))
}

// packRecipes packs each Recipe, and adds the result and its Namespaces to the input as if they came from a file. server may be nil.
func (in *input) packRecipes(cmd *cobra.Command, server *recipe.Server) {
	for _, r := range in.recipes {
		packed, err := r.Pack(cmd.Context(), server, pack.Inline)
		if sayNotes(cmd, packed); err != nil {
			in.mistakes = append(in.mistakes, err)
			continue
		}
		var objects []runtime.Object
		for _, name := range slices.Compact([]string{packed.Bundle.Namespace, r.Namespace}) {
			objects = append(objects, pack.Namespace(name))
		}
		for _, obj := range slices.Concat(objects, packed.Beside, []runtime.Object{packed.Bundle}) {
			var text bytes.Buffer
			_ = encode(&text, "yaml", obj) // API types marshal.
			docs, errs := manifest.Parse(fmt.Sprintf("Recipe %s, packed", r.Name), &text)
			switch {
			case len(errs) > 0:
				in.mistakes = append(in.mistakes, errs...)
			case obj == packed.Bundle:
				b, mistakes := validate.Bundle(cmd.Context(), docs[0], "", in.kinds)
				in.add(b, mistakes)
				in.ownBundles = append(in.ownBundles, b)
			default:
				in.others = append(in.others, docs[0])
			}
		}
	}
}
