package main

import "sheaf.dev/sheaf/internal/testcluster"

const (
	readyReason = `{.status.conditions[?(@.type=="Ready")].reason}`
	readyStatus = `{.status.conditions[?(@.type=="Ready")].status} {.status.ready}`
	example     = "examples/webapp/bundle.yaml"
)

var tour = []struct {
	title string
	play  func(*terminal)
}{
	{"The controller installs its own CRD", startController},
	{"The Bundle is checked and previewed, and nothing is written", previewBundle},
	{"A Bundle waits for a CRD that is not there", applyBundle},
	{"The CRD arrives, and Sheaf leaves it alone until it is opted in", applyCRD},
	{"The opt-in asks who may use the kind, and starts a watch with no restart", optIn},
	{"The database comes up, its address reaches the Deployment, and the Bundle turns Ready", startDatabase},
	{"The Deployment has a disruption budget, and everything has labels", showBudgetAndLabels},
	{"A manual edit is undone", editByHand},
	{"A bad release goes back by itself, and the spec is not edited", rollBack},
	{"A deleted Bundle leaves its data, and a new one of that name takes it back", reinstall},
	{"A resource that leaves the Bundle is pruned", removeService},
	{"kubectl drains a node, and the only pod is replaced before it is evicted", drainNode},
	{"A template gives developers a kind, and a bad change of it reaches one instance", haltRollout},
}

func startController(t *terminal) {
	t.background("bin/sheaf", "controller", "--enable-templates", "--enable-drain", "--enable-surge", "--webhook-url", "https://"+testcluster.FreeAddress(), "--metrics-bind-address", "0", "--health-probe-bind-address", "0")
	t.expect("crd/bundles.sheaf.dev", `{.status.conditions[?(@.type=="Established")].status}`, "True")
	t.kubectl("get", "crd", "bundles.sheaf.dev")
	t.ok("Bundles are served")
}

func previewBundle(t *terminal) {
	t.sheaf(0, "validate", "-f", example)
	t.sheaf(1, "diff", "-f", example)
	t.expectAbsent("configmap/shop")
	t.ok("the preview marks what only the database can tell, and the cluster is as it was")
}

func applyBundle(t *terminal) {
	t.kubectl("apply", "-f", example)
	t.expect("bundle/shop", readyReason+" {.status.ready}", "KindNotFound 1/4")
	t.sheaf(0, "status", "shop")
	t.expect("configmap/shop", "{.data.CURRENCY}", "EUR")
	t.expectAbsent("deployment/shop")
	t.ok("the ConfigMap, which needs no database, exists; the Deployment does not")
}

func applyCRD(t *terminal) {
	t.kubectl("apply", "-f", "examples/webapp/crd.yaml")
	t.expect("bundle/shop", readyReason, "KindNotEnabled")
	t.sheaf(0, "kinds")
	t.expectWatch("databases", false)
	t.ok("the audit log shows no watch on Databases")
}

func optIn(t *terminal) {
	t.sheaf(1, "enable", "databases.db.example.com")
	t.sheaf(0, "enable", "databases.db.example.com", "--for-editors")
	t.expectWatch("databases", true)
	t.expect("bundle/shop", `{.status.resources[?(@.name=="db")].state}`, "InProgress")
	t.sheaf(0, "status", "shop")
	t.expect("database/shop", "{.spec.size}", "10Gi")
	t.expectAbsent("deployment/shop")
	t.ok("the audit log shows the watch; the Database exists, and the Deployment waits for it")
}

func startDatabase(t *terminal) {
	t.background("bin/operator")
	t.sheaf(0, "status", "shop", "--watch")
	t.expect("bundle/shop", readyStatus, "True 4/4")
	t.kubectl("get", "database", "shop")
	t.kubectl("set", "env", "deployment/shop", "--list")
	t.kubectl("get", "bundle", "shop")
	t.expect("deployment/shop", "{.status.availableReplicas} {.spec.template.spec.containers[0].env[0].value}",
		"2 postgres://shop.default.db.example.com:5432/shop")
	t.ok("two pods are available, with the address from the Database's status")
}

func showBudgetAndLabels(t *terminal) {
	t.expect("pdb/shop-pdb", "{.spec.maxUnavailable} {.status.currentHealthy} {.status.disruptionsAllowed}", "1 2 1")
	t.kubectl("get", "pdb")
	t.kubectl("get", "database,configmap,deployment,service,pdb,pod", "-l", "sheaf.dev/bundle=shop", "-o",
		`custom-columns=KIND:.kind,NAME:.metadata.name,TEAM:.metadata.labels.team,TIER:.metadata.labels.tier`)
	const labels = `{.metadata.labels.sheaf\.dev/bundle} {.metadata.labels.app\.kubernetes\.io/managed-by} {.metadata.labels.team}`
	for _, object := range []string{"database/shop", "configmap/shop", "deployment/shop", "service/shop", "pdb/shop-pdb"} {
		t.expect(object, labels, "shop sheaf payments")
	}
	t.expect("pods", "{.items[*].metadata.labels.team} {.items[*].metadata.labels.tier}", "payments payments web web")
	t.ok("the budget allows one eviction; commonLabels are on everything, and podLabels on the pods")
}

func editByHand(t *terminal) {
	t.kubectl("patch", "configmap", "shop", "-p", `{"data":{"CURRENCY":"XXX"}}`, "-o", "jsonpath={.data}")
	t.expect("configmap/shop", "{.data.CURRENCY}", "EUR")
	t.kubectl("get", "configmap", "shop", "-o", "jsonpath={.data}")
	t.ok("the declared value is back")
}

func reinstall(t *terminal) {
	const retained = `{.metadata.labels.sheaf\.dev/retained}`
	t.kubectl("annotate", "database", "shop", "example.com/content=orders")
	t.kubectl("delete", "bundle", "shop")
	t.expectAbsent("deployment/shop")
	t.expect("database/shop", retained, "true")
	t.kubectl("get", "databases", "-l", "sheaf.dev/retained=true")
	t.kubectl("apply", "-f", example)
	t.sheaf(0, "status", "shop", "--watch")
	t.expect("database/shop", retained+`{.metadata.annotations.example\.com/content}`, "orders")
	t.ok("the Bundle is Ready with the same Database")
}

func removeService(t *terminal) {
	t.kubectl("get", "services")
	t.kubectl("patch", "bundle", "shop", "--type=json", "-p", `[{"op":"remove","path":"/spec/resources/3"}]`)
	t.expectAbsent("service/shop")
	t.expect("bundle/shop", readyStatus, "True 3/3")
	t.kubectl("get", "services")
	t.kubectl("get", "bundle", "shop")
	t.ok("the Service is gone, and the rest is Ready")
}
