package expand

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

const nameInputs = `{properties: {
  x: {type: string}, my-key: {type: string}, count: {type: integer}, flag: {type: boolean}, port: {x-kubernetes-int-or-string: true},
  choice: {type: string, enum: [a, b]}, maybe: {type: string, enum: ["", a-]}, shaped: {type: string, pattern: "^app-"},
  either: {type: string, anyOf: [{pattern: "^a"}, {enum: [b]}]}, half: {type: string, anyOf: [{pattern: "^a"}, {minLength: 1}]},
  list: {type: array, items: {type: string}}, shapedList: {type: array, items: {type: string, pattern: "^app-"}},
  map: {type: object, additionalProperties: {type: string}}, shapedMap: {type: object, additionalProperties: {type: string, pattern: "^app-"}},
  pairs: {type: array, items: {type: object, properties: {name: {type: string}, value: {type: string}, secret: {type: string, enum: [a]}}}},
  env: {type: array, items: {type: object, properties: {valueFrom: {type: object, properties: {secretKeyRef: {type: object, properties: {name: {type: string}}}}}}}},
  any: {x-kubernetes-preserve-unknown-fields: true}, objects: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}}}`

func freeNames(t *testing.T, variables, bundle string) string {
	t.Helper()
	var content v1.TemplateContent
	require.NoError(t, yaml.Unmarshal(fmt.Appendf(nil, `{inputs: %s, variables: [%s], bundle: %s}`, nameInputs, variables, bundle), &content), bundle)
	template := Compile(content)
	require.Empty(t, template.Errors, bundle)
	var found []string
	for _, free := range template.FreeNames() {
		found = append(found, free.Error())
	}
	return strings.Join(found, "\n")
}

func assertFree(t *testing.T, want, found, source string) {
	t.Helper()
	if want == "" {
		assert.Empty(t, found, source)
	} else {
		assert.Contains(t, found, want, source)
	}
}

func object(apiVersion, kind, fields string) string {
	return fmt.Sprintf(`{name: a, spec: {object: {apiVersion: %s, kind: %s, %s}}}`, apiVersion, kind, fields)
}

func TestWhichExpressionsGiveAFreeName(t *testing.T) {
	const variables = `{name: same, expression: inputs.x}, {name: box, expression: '{"free": variables.same, "safe": "app-" + variables.same}'}`
	for want, all := range map[string][]string{
		"inputs.x can": {
			`!{inputs.x}`, `!{string(inputs.x)}`, `!{dyn(inputs)['x']}`, `!{inputs.?x}`, `!{inputs.?choice.orValue(inputs.x)}`, `!{inputs.?choice.or(inputs.?x).value()}`,
			`!{inputs.flag ? 'a' : inputs.x}`, `!{variables.same}`, `!{variables.box.free}`, `!{variables.box[inputs.x]}`, `!{inputs.x.lowerAscii().trim()}`,
			`!{'' + inputs.x}`, `!{inputs.maybe}!{inputs.x}`, `!{inputs.x}!{inputs.x}`, `!{inputs.x + (inputs.flag ? '-a' : '')}`, `!{'%s'.format([inputs.x])}`,
			`!{[inputs.x].join('-')}`, `!{[inputs.x][0]}`, `!{inputs.?x.optMap(v, v)}`, `!{('a-' + inputs.x).substring(2)}`, `!{('a/' + inputs.x).split('/')[1]}`,
			`!{'N'.replace('N', inputs.x)}`, `!{string(bytes(inputs.x))}`, `!{[inputs].map(inputs, inputs.x)[0]}`, `!{[?inputs.?choice, inputs.x].join('')}`,
		},
		"inputs.my-key can":  {"!{inputs.`my-key`}"},
		"inputs.port can":    {`!{inputs.port}`},
		"inputs.half can":    {`!{inputs.half}`},
		"inputs.any can":     {`!{inputs.any.a.b[0]}`},
		"inputs.list[*] can": {`!{inputs.list[0]}`, `!{inputs.list.filter(v, v != '').sort()[0]}`, `!{inputs.list.join('')}`, `!{inputs.list.sortBy(v, v.size())[0]}`},
		"inputs.map[*] can":  {`!{inputs.map.a}`, `!{inputs.map[?'a']}`, `!{inputs.map.transformList(k, v, v)[0]}`, `!{inputs.map.transformMap(k, v, v).a}`},
		"a key of inputs.":   {`!{inputs.shapedMap.map(k, k)[0]}`},
		"instance.metadata.": {`!{instance.metadata.labels.a}`, `!{instance.metadata.annotations[?'a'].orValue('b')}`},
		"": {
			`app-!{inputs.x}`, `!{inputs.x}-tls`, `!{'app-' + inputs.x}`, `!{inputs.choice}`, `!{inputs.shaped}`, `!{inputs.either}`, `!{string(inputs.count)}`,
			`!{instance.metadata.name}`, `!{instance.metadata.namespace}`, `!{instance.metadata.name}!{inputs.x}`, `!{inputs.choice}!{inputs.x}`,
			`!{inputs.x == 'a' ? 'a' : 'b'}`, `!{ {'a': 'b'}[inputs.x] }`, `!{variables.box.safe}`, `!{variables.box['safe']}`, `!{inputs.?shaped.orValue('a')}`,
			`!{'app-%s'.format([inputs.x])}`, `!{['app', inputs.x].join('-')}`, `!{(['app'] + inputs.list).join('-')}`, `!{string(inputs.x.size())}`,
			`!{('app-' + inputs.x).lowerAscii().replace('_', '-').substring(0, 9)}`, `!{inputs.shapedMap[inputs.x]}`, `!{inputs.shapedList[0]}`,
			`!{inputs.list.map(v, 'app-' + v)[0]}`, `!{inputs.pairs[0].secret}`, `!{inputs.?x.optMap(v, 'app-' + v)}`, `!{inputs.shaped.split('-')[0]}`,
		},
	} {
		for _, written := range all {
			assertFree(t, want, freeNames(t, variables, resources(object("v1", "Pod", fmt.Sprintf(`spec: {serviceAccountName: %q}`, written)))), written)
		}
	}
}

func TestWhichFieldsHoldAName(t *testing.T) {
	const x, rbac = `"!{inputs.x}"`, "rbac.authorization.k8s.io/v1"
	pod := func(spec string) string {
		return object("batch/v1", "CronJob", `spec: {jobTemplate: {spec: {template: {spec: {`+spec+`}}}}}`)
	}
	container := func(fields string) string { return pod(`containers: [{name: a}, {` + fields + `}]`) }
	custom := func(spec string) string { return object("x.io/v1", "X", "spec: "+spec) }
	looped := func(items, resource string) string { return `{forEach: {v: "` + items + `"}, ` + resource[1:] }
	source := `{name: cfg, spec: {object: {apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {a.b: ` + x + `}}}}, `
	for want, all := range map[string][]string{
		"whole name of a Secret": {
			object("v1", "Secret", `metadata: {name: `+x+`}`), object("v1", "Secret", `metadata: "!{inputs.map}"`),
			`{name: a, spec: {reference: {apiVersion: v1, kind: Secret, name: ` + x + `}}}`,
			pod(`volumes: [{secret: {secretName: ` + x + `}}]`), pod(`volumes: [{projected: {sources: [{secret: {name: ` + x + `}}]}}]`),
			pod(`volumes: [{csi: {nodePublishSecretRef: {name: ` + x + `}}}]`), pod(`volumes: [{azureFile: {secretName: ` + x + `}}]`),
			pod(`volumes: "!{inputs.objects}"`), pod(`volumes: [{secret: "!{inputs.map}"}]`), pod(`imagePullSecrets: "!{inputs.list.map(v, {'name': v})}"`),
			pod(`imagePullSecrets: "!{inputs.pairs}"`), pod(`ephemeralContainers: [{envFrom: [{secretRef: {name: ` + x + `}}]}]`),
			container(`env: "!{inputs.env}"`), container(`env: "!{inputs.any}"`), container(`env: "!{dyn(inputs.pairs) + dyn(inputs.env)}"`),
			object("networking.k8s.io/v1", "Ingress", `spec: {tls: [{secretName: `+x+`}]}`), object("v1", "ServiceAccount", `secrets: [{name: `+x+`}]`),
			object(rbac, "Role", `rules: [{resources: [secrets], resourceNames: "!{inputs.list}"}]`),
			custom(`{tls: {caSecretName: ` + x + `}}`), custom(`{secretRef: "!{inputs.map}"}`), custom(`{from: [{kind: Secret, name: ` + x + `}]}`),
			custom(`{env: "!{inputs.objects}"}`), custom(`{template: "!{inputs.any}"}`), custom(`{"!{inputs.x}": {secretName: ` + x + `}}`),
			looped("inputs.list", custom(`{secretName: "!{each.v}"}`)), looped("inputs.shapedMap", custom(`{secretName: "!{each.v}"}`)),
			looped("inputs.pairs", custom(`{secretName: "!{each.v.name}"}`)), looped("inputs.map", custom(`{secretName: "!{inputs.map[each.v]}"}`)),
			source + custom(`{secretName: "!{resources.cfg.data['a.b']}"}`),
			source + `{references: [{name: ref, resource: cfg, path: status.a, default: ` + x + `}], ` + custom(`{secretName: "!{ref}"}`)[1:],
			object("sheaf.dev/v1", "Bundle", `spec: `+resources(object("v1", "Secret", `metadata: {name: `+x+`}`))),
		},
		"whole name of a service account": {
			pod(`serviceAccount: ` + x), pod(`"!{inputs.x}": ` + x), object("v1", "Pod", `spec: "!{inputs.any}"`), object("v1", "ServiceAccount", `metadata: {name: `+x+`}`),
			object("v1", "Secret", `type: kubernetes.io/service-account-token, metadata: {annotations: "!{inputs.map}"}`),
		},
		"whole name of a role":    {object(rbac, "RoleBinding", `roleRef: {name: `+x+`}`)},
		"whole name of a subject": {object(rbac, "RoleBinding", `subjects: "!{inputs.pairs}"`)},
		"": {
			container(`image: ` + x + `, args: "!{inputs.x.split(' ')}", resources: "!{inputs.any}", env: "!{inputs.pairs}"`),
			container(`env: "!{[inputs.map.map(k, {'name': k, 'value': inputs.map[k]})].flatten()}"`), container(`envFrom: [{configMapRef: {name: ` + x + `}}]`),
			container(`env: [{name: ` + x + `, valueFrom: {secretKeyRef: {name: app, key: ` + x + `}}}]`),
			pod(`nodeSelector: "!{inputs.map}", affinity: "!{inputs.any}", tolerations: "!{inputs.objects}", automountServiceAccountToken: "!{inputs.any}"`),
			object("v1", "ConfigMap", `metadata: {name: `+x+`, labels: {namespace: `+x+`}}, data: {secretName: `+x+`}`),
			object("v1", "Secret", `metadata: {name: app, annotations: "!{inputs.map}"}, stringData: "!{inputs.map}"`),
			object(rbac, "Role", `rules: [{resources: [configmaps], resourceNames: "!{inputs.list}"}]`),
			custom(`{clientSecret: ` + x + `, values: "!{inputs.any}", env: "!{inputs.map}", template: ` + x + `}`),
			custom(`{from: [{kind: Secret, name: app}, {kind: ConfigMap, name: ` + x + `}]}`),
			looped("inputs.shapedList", custom(`{secretName: "!{each.v}"}`)), looped("inputs.pairs", custom(`{secretName: "!{each.v.secret}"}`)),
			source + custom(`{secretName: "!{resources.cfg.metadata.name}"}`),
		},
	} {
		for _, written := range all {
			assertFree(t, want, freeNames(t, "", `{serviceAccountName: robot, resources: [`+written+`]}`), written)
		}
	}
	assert.Contains(t, freeNames(t, "", resources(container(`env: "!{inputs.env}"`))),
		"containers[1].env[0].valueFrom.secretKeyRef.name: inputs.env[*].valueFrom.secretKeyRef.name can")
}

func TestANamespaceIsExemptInABundleWithNoAccount(t *testing.T) {
	const account = "serviceAccountName: robot, "
	bundle := func(settings, resource string) string { return `{` + settings + `resources: [` + resource + `]}` }
	nested := func(settings, resource string) string {
		return object("sheaf.dev/v1", "Bundle", "spec: "+bundle(settings, resource))
	}
	for _, resource := range []string{
		object("v1", "ConfigMap", `metadata: {namespace: "!{inputs.x}"}`), object("x.io/v1", "X", `metadata: "!{inputs.map}"`),
		object("v1", "Namespace", `metadata: {name: "!{inputs.x}"}`), object("x.io/v1", "X", `spec: {targetNamespace: "!{inputs.x}"}`),
		object("sheaf.dev/v1", "Bundle", `metadata: {namespace: "!{inputs.x}"}, spec: {}`),
		`{name: a, spec: {reference: {apiVersion: v1, kind: ConfigMap, name: a, namespace: "!{inputs.x}"}}}`,
	} {
		for written, want := range map[string]string{
			bundle("", resource): "", bundle(account, nested("", resource)): "",
			bundle(account, resource): "of a namespace", bundle("", nested(account, resource)): "of a namespace",
		} {
			assertFree(t, want, freeNames(t, "", written), written)
		}
	}
}

func TestValuesThatDoubleInEachVariableAreFollowedToTheEnd(t *testing.T) {
	variables := `{name: v0, expression: inputs.x}`
	for i := range 60 {
		variables += fmt.Sprintf(`, {name: v%d, expression: 'dyn({"a": variables.v%d, "b": [variables.v%[2]d]})'}`, i+1, i)
	}
	assert.Contains(t, freeNames(t, variables, resources(object("x.io/v1", "X", `spec: {all: "!{variables.v60}", secretName: "!{variables.v60`+strings.Repeat(".a", 20)+`}"}`))), "inputs.x can")
}
