package explore

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"sheaf.dev/sheaf/test/bubble"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// shape is one version of an application: a migration, what that guards, and some data.
type shape struct {
	// schema names the migration's run. It may have one of the words fails and hangs.
	schema string
	// code names the release. If it has the word bad, the guarded object fails.
	code string
	// claim is the name of a claim, if there is one, and policy its deletionPolicy.
	claim, policy string
	// password adds a Secret with a generated key.
	password bool
	// child is "bundle" or "instance" for a child that has the same schema, and a claim that says Delete.
	child string
	// history is "Stall" or "Rollback" if there is one.
	history string
}

const (
	bad, fails, hangs = "bad", bubble.Fails, bubble.Hangs
	jobImage          = ".spec.template.spec.containers[0].image"
	// policyNote repeats a claim's policy on the claim, so that the model knows which one was applied.
	policyNote = "policy"
	// rolloutSettings let one instance move at a time.
	rolloutSettings = "soak: 5s, timeout: 1m, maxConcurrent: 1"
)

var (
	shop     = key{bundles, "shop"}
	template = key{templates, "app"}
	appCRD   = key{crds, "apps.apps.sheaf.dev"}
	tenantA  = key{apps, "a"}
	tenantB  = key{apps, "b"}
)

func resource(name, fields, object string) string {
	return fmt.Sprintf("{name: %s, %s spec: {object: %s}}", name, fields, object)
}

func claimResource(owner, name, policy string) string {
	fields := map[bool]string{true: "deletionPolicy: " + policy + ","}[policy != ""]
	return resource("data", fields, fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: "%s-%s", annotations: {%s: %q}},
		spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`, owner, name, policyNote, policy))
}

func (s shape) run() string { return cmp.Or(s.schema, "1") }

// spec returns the fields of a Bundle's spec, in flow style. Each object's name starts with the owner's.
func (s shape) spec(owner string, more ...string) string {
	run := s.run()
	resources := append(slices.Clip(more),
		resource("migrate", "", fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {name: "%s-migrate"},
			spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: %q}]}}}}`, owner, run)),
		resource("web", `references: [{resource: migrate}], failedWhen: 'self.data.code.contains("`+bad+`")',`,
			fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: "%s-web"}, data: {run: %q, code: %q}}`, owner, run, s.code)))
	if s.claim != "" {
		resources = append(resources, claimResource(owner, s.claim, s.policy))
	}
	if s.password {
		resources = append(resources, resource("login", "generate: [{key: password}],", fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: "%s-login"}}`, owner)))
	}
	switch name := owner + "-child"; s.child {
	case "bundle":
		resources = append(resources, resource("bundle", "", bundleManifest(name, shape{schema: run, claim: "data", policy: "Delete"}.spec(name))))
	case "instance":
		resources = append(resources, resource("instance", "", instanceManifest(key{parts, owner + "-part"}, fmt.Sprintf("schema: %q", run))))
	}
	history := map[bool]string{true: "history: {onFailure: " + s.history + "}, "}[s.history != ""]
	return history + "resources: [" + strings.Join(resources, ", ") + "]"
}

func bundleManifest(name, spec string) string {
	return fmt.Sprintf("{apiVersion: sheaf.dev/v1, kind: Bundle, metadata: {name: %q}, spec: {%s}}", name, spec)
}

func kindOf(r schema.GroupVersionResource) string {
	return map[schema.GroupVersionResource]string{apps: "App", parts: "Part", twins: "Twin"}[r]
}

func instanceManifest(k key, inputs string) string {
	return fmt.Sprintf("{apiVersion: apps.sheaf.dev/v1, kind: %s, metadata: {name: %q}, spec: {%s}}", kindOf(k.resource), k.name, inputs)
}

const ownName = "!{instance.metadata.name}"

// templateManifest defines apps or parts. All templates have the same inputs.
func templateManifest(r schema.GroupVersionResource, rollout, spec string) string {
	return fmt.Sprintf(`{apiVersion: sheaf.dev/v1, kind: BundleTemplate, metadata: {name: %s}, spec: {api: {kind: %s}, rollout: {%s},
		inputs: {properties: {schema: {type: string, default: "1"}, code: {type: string, default: ""}, storage: {type: boolean}, notes: {type: string}}}, bundle: {%s}}}`,
		strings.ToLower(kindOf(r)), kindOf(r), rollout, spec)
}

// appTemplate gives each instance a shape, whose schema and code are those of the inputs followed by those of the template.
// The input storage adds the claim "extra".
func appTemplate(s shape, onFailure string, more ...string) string {
	s.schema, s.code = "!{inputs.schema}."+s.run(), "!{inputs.code}."+s.code
	more = append(more, strings.Replace(claimResource(ownName, "extra", "Delete"), "name: data,", `name: extra, when: "inputs.?storage.orValue(false)",`, 1))
	return templateManifest(apps, rolloutSettings+", skip: {matchLabels: {skip: me}}, onFailure: "+cmp.Or(onFailure, "Halt"), s.spec(ownName, more...))
}

var partTemplate = templateManifest(parts, rolloutSettings, shape{schema: "!{inputs.schema}", claim: "data", policy: "Delete"}.spec(ownName))

var twinTemplate = templateManifest(twins, rolloutSettings, "resources: []")

// design is the template of apps: what was last published, and the changes that last beyond that.
type design struct {
	content, version string
	// hasLevel adds an input with a default.
	hasLevel bool
}

func (d design) manifest() string {
	manifest := strings.Replace(d.content, "api: {", "api: {olderVersions: [v1], version: "+cmp.Or(d.version, "v1")+", ", 1)
	if d.hasLevel {
		manifest = strings.Replace(manifest, "properties: {", "properties: {level: {type: string, default: info}, ", 1)
	}
	return manifest
}

func web(owner string) key       { return key{configMaps, owner + "-web"} }
func migration(owner string) key { return key{jobs, owner + "-migrate"} }
