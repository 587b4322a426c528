package doctor

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestKernelSettings(t *testing.T) {
	for _, c := range []struct {
		check    func(string) Finding
		settings string
		level    Level
		fix      string
	}{
		{userNamespaces, "user.max_user_namespaces=100", OK, ""},
		{userNamespaces, "", Failure, "CONFIG_USER_NS"},
		{userNamespaces, "user.max_user_namespaces=0", Failure, "sysctl user.max_user_namespaces="},
		{userNamespaces, "user.max_user_namespaces=100 kernel.unprivileged_userns_clone=0", Failure, "unprivileged_userns_clone=1"},
		{userNamespaces, "user.max_user_namespaces=100 kernel.apparmor_restrict_unprivileged_userns=1", Warning, "AppArmor profile"},
		{inotifyLimits, "fs.inotify.max_user_watches=524288 fs.inotify.max_user_instances=128", OK, ""},
		{inotifyLimits, "fs.inotify.max_user_watches=8192 fs.inotify.max_user_instances=128", Warning, "max_user_watches="},
		{inotifyLimits, "fs.inotify.max_user_watches=524288 fs.inotify.max_user_instances=8", Warning, "max_user_instances="},
	} {
		root := t.TempDir()
		for setting := range strings.FieldsSeq(c.settings) {
			name, value, _ := strings.Cut(setting, "=")
			path := filepath.Join(root, strings.ReplaceAll(name, ".", "/"))
			if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
				t.Fatal(err)
			}
			if err := os.WriteFile(path, []byte(value+"\n"), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if got := c.check(root); got.Level != c.level || !strings.Contains(got.Fix, c.fix) {
			t.Errorf("with %q: %+v", c.settings, got)
		}
	}
}
