package plan

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"sheaf.dev/sheaf/internal/bundle/data"
	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

var noon = time.Date(2001, 1, 1, 12, 0, 0, 0, time.UTC)

// duePrune returns the facts of an object that the Bundle owns and no longer declares, with nothing in the way.
func duePrune() RemovalFacts {
	b := &v1.Bundle{ObjectMeta: metav1.ObjectMeta{Name: "shop", Namespace: "home", UID: "bundle"}}
	live := &unstructured.Unstructured{}
	live.SetUID("object")
	live.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(b, v1.BundleKind)})
	record := v1.ResourceStatus{Name: "old", APIVersion: "g/v1", Kind: "Widget", ObjectName: "old", UID: "object", DueSince: kube.Timestamp(noon)}
	return RemovalFacts{Bundle: b, Record: record, Key: home.Key(record), Class: data.Stateless, Due: true, Object: &Lookup{Live: live}, Usage: &Usage{}, Now: noon}
}

// A circumstance changes one of those facts.
type circumstance func(*RemovalFacts)

func notDue(f *RemovalFacts)        { f.Due, f.Record.Message = false, "not yet" }
func retained(f *RemovalFacts)      { f.Record.DeletionPolicy = v1.DeletionRetain }
func bundleDeleted(f *RemovalFacts) { f.Bundle.DeletionTimestamp = kube.Timestamp(noon) }
func unread(f *RemovalFacts)        { f.Object = nil }
func objectAbsent(f *RemovalFacts)  { f.Object = &Lookup{} }
func noUID(f *RemovalFacts)         { f.Record.UID = "" }
func noOwner(f *RemovalFacts)       { f.Object.Live.SetOwnerReferences(nil) }
func elsewhere(f *RemovalFacts)     { f.Key.Namespace = "away" }
func hasDependent(f *RemovalFacts)  { f.Dependent = "web" }
func recreated(f *RemovalFacts)     { f.Object.Live.SetUID("other") }

func namespaceGone(gone bool) circumstance {
	return func(f *RemovalFacts) { f.NamespaceGone = &gone }
}

func labelled(found bool) circumstance {
	return func(f *RemovalFacts) { f.Labelled = &found }
}

func kindMissing(gone *bool) circumstance {
	return func(f *RemovalFacts) { f.KindMissing, f.KindGone = true, gone }
}

func unreadable(reason v1.Reason) circumstance {
	return func(f *RemovalFacts) { f.Object = &Lookup{Failure: verdict.Error(reason, "the read failed")} }
}

func unreachable(reason v1.Reason) circumstance {
	return func(f *RemovalFacts) { f.Unreachable = verdict.Blocked(reason, "out of reach") }
}

func annotated(key, value string) circumstance {
	return func(f *RemovalFacts) { f.Object.Live.SetAnnotations(map[string]string{key: value}) }
}

type removalCase struct {
	given  []circumstance
	action RemovalAction
	needs  Fact
	says   string
}

func given(all ...circumstance) []circumstance { return all }

func checkRemovals(t *testing.T, cases map[string]removalCase) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			f := duePrune()
			for _, change := range c.given {
				change(&f)
			}
			r := NextRemoval(f)
			assert.Equal(t, c.action, r.Action)
			assert.Equal(t, c.needs, r.Needs)
			assert.True(t, r.Why.Message != "" || r.Action == Leave, "the action has no cause")
			assert.Contains(t, r.Why.Message, c.says)
		})
	}
}

func TestRemovalDeletesOnlyAnOwnedObjectThatIsDue(t *testing.T) {
	checkRemovals(t, map[string]removalCase{
		"undeclared":                    {action: Delete, says: "no longer declared"},
		"Bundle deleted":                {given: given(bundleDeleted), action: Delete},
		"owned by its UID, elsewhere":   {given: given(bundleDeleted, elsewhere, noOwner), action: Delete},
		"UID not recorded yet":          {given: given(noUID), action: Delete},
		"delay over":                    {given: given(annotated(v1.AnnotationDeletionDelay, "1h"), func(f *RemovalFacts) { f.Now = noon.Add(time.Hour) }), action: Delete},
		"no delay for a deleted Bundle": {given: given(annotated(v1.AnnotationDeletionDelay, "1h"), bundleDeleted), action: Delete},
	})
}

func TestRemovalWaitsWhileAnythingIsUnknownOrInTheWay(t *testing.T) {
	notEnabled := unreachable(v1.ReasonKindNotEnabled)
	checkRemovals(t, map[string]removalCase{
		"not due":                             {given: given(notDue), action: Wait, says: "not yet"},
		"a dependent exists":                  {given: given(hasDependent), action: Wait, says: "web"},
		"forbidden, no UID":                   {given: given(unreadable(v1.ReasonForbidden), noUID), action: Wait, needs: FactLabelled},
		"forbidden, but created":              {given: given(unreadable(v1.ReasonForbidden), noUID, labelled(true)), action: Wait},
		"no account, but created":             {given: given(unreachable(v1.ReasonForbidden), noUID, unread, labelled(true)), action: Wait},
		"not read yet":                        {given: given(unread), action: Wait, needs: FactObject},
		"the read fails":                      {given: given(unreadable(v1.ReasonRequestFailed)), action: Wait, says: "the read failed"},
		"the read fails, no UID":              {given: given(unreadable(v1.ReasonRequestFailed), noUID), action: Wait},
		"forbidden":                           {given: given(unreadable(v1.ReasonForbidden), bundleDeleted), action: Wait},
		"forbidden elsewhere":                 {given: given(unreadable(v1.ReasonForbidden), elsewhere), action: Wait, needs: FactNamespace},
		"forbidden, namespace lives":          {given: given(unreadable(v1.ReasonForbidden), elsewhere, namespaceGone(false)), action: Wait},
		"being deleted":                       {given: given(func(f *RemovalFacts) { f.Object.Live.SetDeletionTimestamp(kube.Timestamp(noon)) }), action: Wait, says: "is being deleted"},
		"delay":                               {given: given(annotated(v1.AnnotationDeletionDelay, "1h")), action: Wait, says: "2001-01-01T13:00:00Z"},
		"smith's delay":                       {given: given(annotated(smithDelay, "1h")), action: Wait, says: "deletion delay"},
		"mistyped delay":                      {given: given(annotated(v1.AnnotationDeletionDelay, "1 day")), action: Wait, says: "not a duration"},
		"kind disabled":                       {given: given(notEnabled), action: Wait, says: "out of reach"},
		"kind disabled, no UID":               {given: given(notEnabled, noUID, unread), action: Wait, needs: FactObject},
		"kind disabled, found":                {given: given(notEnabled, noUID), action: Wait, says: "out of reach"},
		"kind disabled, unreadable":           {given: given(notEnabled, noUID, unreadable(v1.ReasonRequestFailed)), action: Wait},
		"cannot be released":                  {given: given(notEnabled, retained, bundleDeleted), action: Wait, needs: FactNamespace},
		"cannot be released, namespace lives": {given: given(notEnabled, retained, bundleDeleted, namespaceGone(false)), action: Wait, says: "to be retained"},
	})
}

func TestRemovalReleasesARetainedObjectAtOnce(t *testing.T) {
	checkRemovals(t, map[string]removalCase{
		"pruned":             {given: given(retained), action: Release},
		"not due":            {given: given(retained, notDue), action: Release},
		"a dependent exists": {given: given(retained, hasDependent), action: Release},
		"Bundle deleted":     {given: given(retained, bundleDeleted), action: Release},
	})
}

func TestRemovalForgetsAnEntryThatLeavesNothingToDo(t *testing.T) {
	ofWorkload := func(f *RemovalFacts) {
		f.Workload = kube.Key{Kind: schema.GroupKind{Group: "apps", Kind: "Deployment"}, Name: "web"}
	}
	takenOver := func(f *RemovalFacts) {
		f.Object.Live.SetOwnerReferences([]metav1.OwnerReference{{UID: "other", Controller: new(true)}})
	}
	checkRemovals(t, map[string]removalCase{
		"gone":                        {given: given(objectAbsent), action: Forget, says: "gone"},
		"external":                    {given: given(func(f *RemovalFacts) { f.Record.External = true }), action: Forget},
		"no object named":             {given: given(func(f *RemovalFacts) { f.Record.ObjectName = "" }), action: Forget},
		"retained, and ejected":       {given: given(retained, noOwner), action: Forget, says: "ejected"},
		"kind gone":                   {given: given(unread, kindMissing(new(true))), action: Forget},
		"declared as another kind":    {given: given(func(f *RemovalFacts) { f.Declared = sets.New[types.UID]("object") }), action: Forget},
		"recreated by another":        {given: given(recreated, noOwner), action: Forget, says: "does not belong"},
		"taken over":                  {given: given(takenOver), action: Forget, says: "does not belong"},
		"orphaned":                    {given: given(bundleDeleted, noOwner), action: Forget, says: "orphaned"},
		"another PodDisruptionBudget": {given: given(ofWorkload, recreated), action: Forget},
		"never readable":              {given: given(unreadable(v1.ReasonForbidden), noUID, labelled(false)), action: Forget},
		"never reachable":             {given: given(unreachable(v1.ReasonForbidden), noUID, unread, labelled(false)), action: Forget},
		"namespace gone":              {given: given(unreadable(v1.ReasonForbidden), elsewhere, namespaceGone(true)), action: Forget},
	})
}

func TestRemovalAbandonsOnlyWhatADeletedBundleCannotReach(t *testing.T) {
	checkRemovals(t, map[string]removalCase{
		"no account":               {given: given(unreachable(v1.ReasonForbidden), bundleDeleted, elsewhere), action: Abandon, says: "out of reach"},
		"kind disabled":            {given: given(unreachable(v1.ReasonKindNotEnabled), bundleDeleted), action: Abandon},
		"retained, namespace gone": {given: given(unreachable(v1.ReasonKindNotEnabled), bundleDeleted, retained, namespaceGone(true)), action: Abandon},
	})
}

func TestRemovalForgetsAnObjectOfAMissingKindOnlyOnTheServersWord(t *testing.T) {
	checkRemovals(t, map[string]removalCase{
		"not asked yet":         {given: given(kindMissing(nil)), action: Wait, needs: FactKind},
		"the CRD exists":        {given: given(kindMissing(new(false)), unread), action: Wait, needs: FactObject},
		"the object exists":     {given: given(kindMissing(new(false)), bundleDeleted), action: Wait, says: "may still exist"},
		"the object is unknown": {given: given(kindMissing(new(false)), unreadable(v1.ReasonKindNotFound)), action: Wait},
		"the object is gone":    {given: given(kindMissing(new(false)), objectAbsent), action: Forget},
	})
}

func TestRemovalKeepsWhatIsInUse(t *testing.T) {
	claim := func(f *RemovalFacts) { f.Key.Kind = schema.GroupKind{Kind: "PersistentVolumeClaim"} }
	namespace := func(f *RemovalFacts) { f.Key = inventory.NamespaceKey("away") }
	usage := func(u Usage) circumstance { return func(f *RemovalFacts) { f.Usage = &u } }
	used := usage(Usage{User: "Pod web uses it"})
	unknown := usage(Usage{Failure: verdict.Error(v1.ReasonRequestFailed, "timeout")})
	checkRemovals(t, map[string]removalCase{
		"not asked yet":             {given: given(claim, func(f *RemovalFacts) { f.Usage = nil }), action: Wait, needs: FactUsage},
		"unknown":                   {given: given(claim, unknown), action: Wait, says: "timeout"},
		"unused":                    {given: given(claim, usage(Usage{})), action: Delete},
		"used":                      {given: given(claim, used), action: Wait, says: "Pod web"},
		"used by the spec":          {given: given(claim, usage(Usage{User: "web uses it", Declared: true})), action: Wait, says: "declare it again"},
		"overridden":                {given: given(claim, used, annotated(v1.AnnotationPruneInUse, "true")), action: Delete},
		"Bundle deleted":            {given: given(claim, used, bundleDeleted), action: Delete},
		"Namespace":                 {given: given(namespace, used), action: Wait},
		"Namespace, Bundle deleted": {given: given(namespace, used, bundleDeleted), action: Release},
		"a custom object":           {given: given(used), action: Wait, says: "Pod web"},
		"Namespace, unknown":        {given: given(namespace, unknown, bundleDeleted), action: Wait},
		"a restored copy":           {given: given(elsewhere, noOwner, annotated(v1.AnnotationOwner, "other/shop")), action: Forget},
	})
}

func of(class data.Class) circumstance { return func(f *RemovalFacts) { f.Class = class } }
func saysDelete(f *RemovalFacts)       { f.Record.DeletionPolicy = v1.DeletionDelete }
func throwaway(f *RemovalFacts)        { f.Bundle.Spec.DeletionPolicy = v1.DeletionDelete }
func ownsClaim(name string) circumstance {
	return func(f *RemovalFacts) { f.Claims = &Usage{User: name} }
}

func TestRemovalDeletesDataOnlyOnAPersonsWord(t *testing.T) {
	left := func(f *RemovalFacts) {
		f.Object.Live.SetLabels(map[string]string{v1.LabelBundleUID: "bundle"})
		inventory.Leave(f.Bundle, f.Object.Live).ApplyTo(f.Object.Live)
	}
	outside := func(f *RemovalFacts) {
		elsewhere(f)
		noOwner(f)
		f.Object.Live.SetLabels(map[string]string{v1.LabelBundleUID: "bundle"})
	}
	markerMissing := func(f *RemovalFacts) { f.MarkerMissing = true }
	marked := annotated("helm.sh/resource-policy", "keep")
	checkRemovals(t, map[string]removalCase{
		"no policy":                  {given: given(of(data.Data)), action: Release},
		"no policy, Bundle deleted":  {given: given(of(data.Data), bundleDeleted), action: Release},
		"labelled already":           {given: given(of(data.Data), left), action: Leave},
		"Delete":                     {given: given(of(data.Data), saysDelete), action: Delete},
		"the Bundle says Delete":     {given: given(of(data.Data), throwaway), action: Delete},
		"but the resource Retain":    {given: given(of(data.Data), throwaway, retained), action: Release},
		"but another tool keep":      {given: given(of(data.Data), throwaway, marked), action: Release},
		"Delete overrules the mark":  {given: given(of(data.Data), saysDelete, marked), action: Delete},
		"outside":                    {given: given(of(data.Data), saysDelete, bundleDeleted, outside), action: Delete},
		"outside, no marker":         {given: given(of(data.Data), saysDelete, bundleDeleted, outside, markerMissing), action: Release},
		"stateless, no marker":       {given: given(bundleDeleted, outside, markerMissing), action: Delete},
		"unknown, claims not known":  {given: given(of(data.Unknown)), action: Wait, needs: FactClaims},
		"unknown, claims unreadable": {given: given(of(data.Unknown), func(f *RemovalFacts) { f.Claims = &Usage{Failure: verdict.Error(v1.ReasonRequestFailed, "timeout")} }), action: Wait, says: "timeout"},
		"unknown, no claim":          {given: given(of(data.Unknown), ownsClaim("")), action: Delete},
		"unknown, with a claim":      {given: given(of(data.Unknown), ownsClaim("db-1")), action: Release},
		"a child":                    {given: given(of(data.Child)), action: Delete},
	})
}

func TestARollbackDeletesNothingThatMayHoldData(t *testing.T) {
	back := func(f *RemovalFacts) { f.Bundle.Spec.Release.Direction = v1.DirectionBack }
	reverts := func(f *RemovalFacts) { f.Record.RollbackPolicy = v1.RollbackRevert }
	const spared = "a rollback does not delete it"
	checkRemovals(t, map[string]removalCase{
		"stateless":                     {given: given(back), action: Delete},
		"data":                          {given: given(back, of(data.Data), saysDelete, reverts), action: Wait, says: spared},
		"a child":                       {given: given(back, of(data.Child), reverts), action: Wait, says: spared},
		"unknown":                       {given: given(back, of(data.Unknown), ownsClaim("")), action: Wait, says: spared},
		"unknown, Revert":               {given: given(back, of(data.Unknown), ownsClaim(""), reverts), action: Delete},
		"unknown, Revert, with a claim": {given: given(back, of(data.Unknown), ownsClaim("db-1"), saysDelete, reverts), action: Wait, says: spared},
	})
}
