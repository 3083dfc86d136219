package crdinstall

// history lists the digest of every spec that a kind's CRD has had, oldest
// first, and the revision is their count. Only ever append: a test prints the
// line when a generated CRD changes.
var history = map[string][]string{
	"Bundle": {
		"f49b5b5bd6249d6a",
		"fe7d77cfcc71c783",
		"f9d987c909b40c6b",
		"8311dcfb3b53b20d",
	},
	"BundleTemplate": {
		"c009b39c3601ddef",
		"889ca75bc19b61b6",
	},
	"BundleTemplateRevision": {
		"ac54f0f822dba082",
		"3ee437f1d5fcba0d",
	},
	"PodMove": {
		"9b4d797d1c408614",
		"f5f8eb04598ed84a",
	},
	"NodeDrain": {
		"280168870b0cb458",
		"8b5153d559b89afd",
		"e1b51d96183adaaf",
	},
}
