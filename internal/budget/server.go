package budget

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/discovery"
)

// ServerVersion asks for the server's version.
func ServerVersion(server discovery.ServerVersionInterface) (*version.Version, error) {
	info, err := server.ServerVersion()
	if err != nil {
		return nil, fmt.Errorf("asking the server for its version: %w", err)
	}
	return version.ParseGeneric(info.GitVersion)
}

// HasEvictionPolicy reports whether a server's budgets have unhealthyPodEvictionPolicy.
func HasEvictionPolicy(server *version.Version) bool {
	return server.AtLeast(version.MajorMinor(1, 26))
}

// Selector returns the selector of a workload's pods.
func Selector(workload *unstructured.Unstructured) (labels.Selector, error) {
	selector, err := readSelector(workload)
	if err != nil || selector == nil {
		return nil, fmt.Errorf("%s has no selector that can be read", workload.GetName())
	}
	return metav1.LabelSelectorAsSelector(selector)
}
