package main

const webImage = "{.spec.template.spec.containers[0].image}"

func rollBack(t *terminal) {
	t.kubectl("patch", "bundle", "shop", "--type=merge", "-p", `{"spec":{"history":{"onFailure":"Rollback"}}}`)
	t.expect("bundle/shop", "{.status.history[*].revision}", "1")
	// The simulated nodes run any image, so a label tells them that this one crashes.
	const template = "/spec/resources/2/spec/object/spec/template"
	t.kubectl("patch", "bundle", "shop", "--type=json", "-p", `[{"op":"add","path":"/spec/resources/2/timeout","value":"3s"},`+
		`{"op":"add","path":"`+template+`/spec/containers/0/image","value":"nginx:broken"},`+
		`{"op":"add","path":"`+template+`/metadata/labels/test.sheaf.dev~1pod","value":"crashloop"}]`)
	t.expect("bundle/shop", readyReason+" {.status.ready}", "RolledBack 4/4")
	t.expect("deployment/shop", webImage+" {.status.availableReplicas}", "nginx:1.29 2")
	t.sheaf(0, "status", "shop")
	t.sheaf(0, "history", "shop", "1")
	t.kubectl("apply", "-f", example)
	t.expect("bundle/shop", readyStatus, "True 4/4")
	t.ok("the old image ran again while the spec named the new one, and the next spec ended the rollback")
}
