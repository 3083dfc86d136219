package main

const (
	webApps   = "examples/templates/webapp.yaml"
	revisions = "{.items[*].status.templateRevision} {.items[*].status.conditions[0].reason}"
)

func haltRollout(t *terminal) {
	t.kubectl("apply", "-f", webApps)
	t.expect("bundletemplate/webapp", readyReason, "Ready")
	for _, namespace := range []string{"team-a", "team-b", "team-c"} {
		t.kubectl("create", "namespace", namespace)
		t.kubectl("apply", "-n", namespace, "-f", "examples/templates/blog.yaml")
	}
	t.expectOutput("1 1 1 Ready Ready Ready", "get", "webapps", "-A", "-o", "jsonpath="+revisions)
	t.sheaf(0, "status", "webapp/blog", "-n", "team-a")

	const cpu = `{"op":"add","path":"/spec/bundle/resources/2/spec/object/spec/template/spec/containers/0/resources/requests/cpu","value":`
	t.kubectl("patch", "bundletemplate", "webapp", "--type=json", "-p", `[`+cpu+`"-1"}]`)
	t.sheaf(1, "status", "bundletemplate/webapp", "--watch")
	t.expect("bundletemplate/webapp", readyReason, "Rejected")
	t.ok("the API server refused a negative CPU request in the rehearsal, and no instance moved")

	t.kubectl("patch", "bundletemplate", "webapp", "--type=json", "-p",
		`[{"op":"add","path":"/spec/rollout/onFailure","value":"Halt"},{"op":"add","path":"/spec/rollout/timeout","value":"10s"},`+cpu+`"100000"}]`)
	t.sheaf(1, "status", "bundletemplate/webapp", "--watch")
	t.expectOutput("2 1 1 Progressing Ready Ready", "get", "webapps", "-A", "-o", "jsonpath="+revisions)
	t.kubectl("get", "webapps", "-A")

	t.kubectl("patch", "bundletemplate", "webapp", "--type=merge", "-p", `{"spec":{"rollout":{"onFailure":"Revert","timeout":null}}}`)
	t.expectOutput("1 1 1 Ready Ready Ready", "get", "webapps", "-A", "-o", "jsonpath="+revisions)
	t.ok("the rollout halted at the first instance, and Revert took that one back")
}
