package v1

const (
	// AnnotationAllowBundles is "true" on a ServiceAccount that Bundles may name although the controller has a default service account.
	AnnotationAllowBundles = "sheaf.dev/allow-bundles"
	// LabelForEditors is "true" on a ClusterRole with which the sheaf command has added a kind to the edit role.
	LabelForEditors = "sheaf.dev/for-editors"
)
