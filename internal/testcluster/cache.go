package testcluster

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
)

// cache keeps folders of programs between runs, and is shared by processes.
type cache struct {
	dir      string
	progress io.Writer
}

func openCache(progress io.Writer) (cache, error) {
	root := os.Getenv("SHEAF_CACHE")
	if root == "" {
		user, err := os.UserCacheDir()
		if err != nil {
			return cache{}, fmt.Errorf("%w: set $SHEAF_CACHE", err)
		}
		root = filepath.Join(user, "sheaf")
	}
	dir, err := filepath.Abs(filepath.Join(root, runtime.GOOS+"-"+runtime.GOARCH))
	if err != nil {
		return cache{}, err
	}
	return cache{dir: dir, progress: progress}, os.MkdirAll(dir, 0o755)
}

func (c cache) has(entry string) bool {
	_, err := os.Stat(filepath.Join(c.dir, entry))
	return err == nil
}

// get returns the entry's folder. If there is none, fill makes it under another
// name, so an entry that exists is complete.
func (c cache) get(entry string, fill func(dir string) error) (string, error) {
	dir := filepath.Join(c.dir, entry)
	if c.has(entry) {
		return dir, nil
	}
	// The lock keeps test packages that start together from each doing the work.
	// The kernel releases it if its holder dies.
	lock, err := os.Create(dir + ".lock")
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", fmt.Errorf("locking %s: %w", lock.Name(), err)
	}
	if c.has(entry) {
		return dir, nil
	}

	partial := dir + ".partial"
	if err := os.RemoveAll(partial); err != nil {
		return "", err
	}
	if err := fill(partial); err != nil {
		return "", errors.Join(err, os.RemoveAll(partial))
	}
	return dir, os.Rename(partial, dir)
}

func (c cache) say(format string, args ...any) {
	fmt.Fprintf(c.progress, format+"\n", args...)
}
