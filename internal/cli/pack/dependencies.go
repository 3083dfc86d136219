package pack

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sheaf.dev/sheaf/internal/bundle/graph"
	"sheaf.dev/sheaf/internal/cli/manifest"
	"sheaf.dev/sheaf/internal/kube/podspec"
)

// id names an object as other manifests do, without its group.
type id struct{ kind, namespace, name string }

// dependencies returns what each object names of the others.
func dependencies(docs []manifest.Document) graph.Graph {
	index := map[id]int{}
	for i, doc := range docs {
		index[id{doc.GetKind(), doc.GetNamespace(), doc.GetName()}] = i
		if doc.GetKind() == "CustomResourceDefinition" {
			index[id{kind: stringAt(doc.Object, "spec", "names", "kind") + "." + stringAt(doc.Object, "spec", "group")}] = i
		}
	}
	g := make(graph.Graph, len(docs))
	for i, doc := range docs {
		for _, named := range namedBy(doc) {
			if need, ok := index[named]; ok && need != i && !slices.Contains(g[i], need) {
				g[i] = append(g[i], need)
			}
		}
		slices.Sort(g[i])
	}
	return g
}

func namedBy(doc manifest.Document) []id {
	kind, namespace := doc.GroupVersionKind().GroupKind(), doc.GetNamespace()
	ids := []id{{kind: kind.String()}, {kind: "Namespace", name: namespace}}
	for _, use := range podspec.Uses(kind, doc.Object) {
		if use.Kind == podspec.PullSecret {
			use.Kind = "Secret"
		}
		ids = append(ids, id{use.Kind, namespace, use.Name})
	}
	// KEDA's target is a Deployment unless it says otherwise.
	target := cmp.Or(stringAt(doc.Object, "spec", "scaleTargetRef", "kind"), "Deployment")
	ids = append(ids, id{target, namespace, stringAt(doc.Object, "spec", "scaleTargetRef", "name")})
	// The server refuses a binding to a missing role from all but an administrator.
	role := id{stringAt(doc.Object, "roleRef", "kind"), namespace, stringAt(doc.Object, "roleRef", "name")}
	if role.kind == "ClusterRole" {
		role.namespace = ""
	}
	return append(ids, role)
}

func stringAt(obj map[string]any, path ...string) string {
	text, _, _ := unstructured.NestedString(obj, path...)
	return text
}
