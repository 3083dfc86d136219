//go:build upgrade

package upgrade

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"
)

func TestDocumentedCommandsAndFlagsRemain(t *testing.T) {
	forEachRelease(t, func(t *testing.T, released, current version) {
		docs := released.manual(t)
		commands := slices.DeleteFunc(released.commands(t, nil), func(c command) bool { return !docs.shows(c.String()) })
		require.Greater(t, len(commands), 1, "no released subcommand was found in the docs")
		currentCommands := current.commands(t, nil)
		for _, c := range commands {
			t.Run(c.String(), func(t *testing.T) {
				t.Parallel()
				require.Contains(t, currentCommands, c, "%s was documented, and is gone", c)
				require.False(t, current.accepts(c, "--no-such-flag"), "an unknown flag cannot be told from a known one")
				listed := current.listedFlags(t, c)
				for _, flag := range released.flags(t, c) {
					if docs.shows(flag) && !slices.Contains(listed, flag) && !current.accepts(c, flag) {
						t.Errorf("%s %s was documented, and is gone", c, flag)
					}
				}
			})
		}
	})
}

// command is the words after "sheaf".
type command []string

func (c command) String() string { return strings.Join(slices.Concat([]string{"sheaf"}, c), " ") }

// commands returns a command and all below it. It completes "sheaf help", since
// completing the command itself may ask a cluster for names.
func (v version) commands(t *testing.T, parent command) []command {
	t.Helper()
	out, err := output(".", v.binary, slices.Concat([]string{cobra.ShellCompNoDescRequestCmd, "help"}, parent, []string{""})...)
	require.NoError(t, err)
	all := []command{parent}
	for _, word := range strings.Fields(out) {
		if !strings.HasPrefix(word, ":") { // The last line is a directive to the shell.
			all = append(all, v.commands(t, slices.Concat(parent, command{word}))...)
		}
	}
	return all
}

// flags returns the flags that help lists, and those of kubectl's connection flags that the command takes but hides.
func (v version) flags(t *testing.T, c command) []string {
	t.Helper()
	flags := v.listedFlags(t, c)
	if !slices.Contains(flags, "--context") {
		return flags
	}
	connection := pflag.NewFlagSet("", pflag.ContinueOnError)
	clientcmd.BindOverrideFlags(&clientcmd.ConfigOverrides{}, connection, clientcmd.RecommendedConfigOverrideFlags(""))
	candidates := []string{"-s"} // kubectl adds this shorthand for --server.
	connection.VisitAll(func(f *pflag.Flag) { candidates = append(candidates, "--"+f.Name) })
	for _, flag := range candidates {
		if !slices.Contains(flags, flag) && v.accepts(c, flag) {
			flags = append(flags, flag)
		}
	}
	return flags
}

var flagLine = regexp.MustCompile(`(?m)^  (?:(-\w), |    )(--[\w-]+)`)

// listedFlags returns the flags and shorthands in a command's help.
func (v version) listedFlags(t *testing.T, c command) (flags []string) {
	t.Helper()
	help, err := output(".", v.binary, slices.Concat(c, command{"--help"})...)
	require.NoError(t, err)
	_, section, _ := strings.Cut(help, "\nFlags:\n")
	for _, match := range flagLine.FindAllStringSubmatch(section, -1) {
		flags = append(flags, match[1:]...)
	}
	require.Contains(t, flags, "--help", "the flags in this help were not found:\n%s", help)
	return slices.DeleteFunc(flags, func(flag string) bool { return flag == "" })
}

// unknownFlag matches pflag's own errors.
var unknownFlag = regexp.MustCompile(`unknown (shorthand )?flag`)

// accepts reports whether a command knows a flag, hidden or not. With --help first, the command never runs.
func (v version) accepts(c command, flag string) bool {
	_, err := output(".", v.binary, slices.Concat(c, command{"--help", flag})...)
	return err == nil || !unknownFlag.MatchString(err.Error())
}
