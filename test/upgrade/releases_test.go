//go:build upgrade

package upgrade

const (
	release1 = "1758f2faacd85178cbdfe56838e0bcfbdb96186a"
	release2 = "3c9f4ef34881fab2ecc4c965f7950c1c3dfa739d"

	// unreleased stands for the next release.
	unreleased = "unreleased"
)

// releases are the full hashes of the released commits, oldest first. Only append.
var releases = []string{release1, release2}
