package drift

import (
	"errors"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
)

// mostProbes bounds the requests of one search for a collision.
const mostProbes = 40

// ErrSearchTooLong means that a collision has too many candidates.
var ErrSearchTooLong = errors.New("too many fields to try")

var subscript = regexp.MustCompile(`\[[^\]]*\]`)

// Collision returns a minimal set of extras whose removal makes an update valid, or nil if there is none. causes
// are the fields that the server's error named. accepts asks the server about the update without some extras.
func Collision(extras []*Extra, causes []string, accepts func(removed []*Extra) (bool, error)) ([]*Extra, error) {
	s := search{accepts: accepts}
	distances := map[*Extra]int{}
	for _, e := range extras {
		if !e.Dropped && e.Path[0].key != "metadata" {
			distances[e] = e.distance(causes)
		}
	}
	// Removing an unrelated field, such as a claim's volumeName, may itself be invalid. So the search begins near the causes, and widens.
	for _, reach := range slices.Compact(slices.Sorted(maps.Values(distances))) {
		near := slices.DeleteFunc(slices.Clone(extras), func(e *Extra) bool {
			distance, candidate := distances[e]
			return !candidate || distance > reach
		})
		slices.SortStableFunc(near, func(a, b *Extra) int { return b.worth() - a.worth() })
		managed := slices.DeleteFunc(slices.Clone(near), func(e *Extra) bool { return len(e.Managers) == 0 })
		for _, removed := range slices.CompactFunc([][]*Extra{managed, near}, slices.Equal) {
			if s.try(removed) {
				removed = s.putBack(removed, removed)
				return removed, s.err
			}
		}
	}
	return nil, s.err
}

// worth ranks extras by how much their removal would lose: a controller's field ranks highest, then a person's, then a default.
func (e *Extra) worth() int {
	if e.ByPerson {
		return 1
	}
	return 2 * min(len(e.Managers), 1)
}

// distance counts the levels from the nearest cause up to the parent that it shares with the extra.
func (e *Extra) distance(causes []string) int {
	own, least := e.Path.Keys(), math.MaxInt
	for _, cause := range causes {
		theirs, shared := strings.Split(subscript.ReplaceAllString(cause, ""), "."), 0
		for shared < min(len(own), len(theirs)) && own[shared] == theirs[shared] {
			shared++
		}
		least = min(least, len(theirs)-shared)
	}
	return least
}

type search struct {
	accepts func([]*Extra) (bool, error)
	probes  int
	err     error
}

// try asks the server about the update without some extras. It does not ask about an empty set, since the server has refused that update already.
func (s *search) try(removed []*Extra) (accepted bool) {
	switch {
	case s.err != nil, len(removed) == 0:
	case s.probes == mostProbes:
		s.err = ErrSearchTooLong
	default:
		s.probes++
		accepted, s.err = s.accepts(removed)
	}
	return accepted
}

// putBack takes as many extras of group out of removed as the server allows. It tries those at the start of group first.
func (s *search) putBack(removed, group []*Extra) []*Extra {
	fewer := slices.DeleteFunc(slices.Clone(removed), sets.New(group...).Has)
	switch {
	case s.try(fewer):
		return fewer
	case len(group) == 1, s.err != nil:
		return removed
	}
	return s.putBack(s.putBack(removed, group[:len(group)/2]), group[len(group)/2:])
}
