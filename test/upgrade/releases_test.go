//go:build upgrade

package upgrade

// releases are the full hashes of the released commits, oldest first. Only append.
var releases = []string{
	"1758f2faacd85178cbdfe56838e0bcfbdb96186a",
}

// unreleased stands for the next release.
const unreleased = "unreleased"
