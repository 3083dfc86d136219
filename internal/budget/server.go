package budget

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/discovery"
)

// HasEvictionPolicy asks whether the server's budgets have unhealthyPodEvictionPolicy.
func HasEvictionPolicy(server discovery.ServerVersionInterface) (bool, error) {
	info, err := server.ServerVersion()
	if err != nil {
		return false, fmt.Errorf("asking the server for its version: %w", err)
	}
	release, _ := version.ParseGeneric(info.GitVersion) // An odd version is taken for a recent one.
	return release == nil || release.AtLeast(version.MajorMinor(1, 26)), nil
}

// Selector returns the selector of a workload's pods.
func Selector(workload *unstructured.Unstructured) (labels.Selector, error) {
	selector, err := readSelector(workload)
	if err != nil || selector == nil {
		return nil, fmt.Errorf("%s has no selector that can be read", workload.GetName())
	}
	return metav1.LabelSelectorAsSelector(selector)
}
