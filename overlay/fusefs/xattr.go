package fusefs

import (
	"strings"

	"github.com/hanwen/go-fuse/v2/fuse"

	"patchfs/overlay"
)

// isACL reports the attributes that hold access control lists. The mount does
// not enforce them, and must say so: cp and sed set the mode through one, and
// fall back to chmod only if that is refused.
func isACL(name string) bool { return strings.HasPrefix(name, "system.") }

func (f *filesystem) xattrs(in *fuse.InHeader) ([]overlay.Xattr, error) {
	if in.NodeId == turnHandle {
		return nil, nil
	}
	return f.tree.Xattrs(handle(in))
}

func replyBytes(dest []byte, value string) (uint32, fuse.Status) {
	if copy(dest, value) < len(value) {
		return uint32(len(value)), fuse.ERANGE
	}
	return uint32(len(value)), fuse.OK
}

func (f *filesystem) GetXAttr(_ cancel, in *fuse.InHeader, name string, dest []byte) (uint32, fuse.Status) {
	if isACL(name) {
		return 0, fuse.ENOTSUP
	}
	if name == "security.capability" {
		f.tree.ExpectWrite(handle(in))
	}
	xattrs, err := f.xattrs(in)
	if err != nil {
		return 0, f.status(err)
	}
	for _, x := range xattrs {
		if x.Name == name {
			return replyBytes(dest, x.Value)
		}
	}
	return 0, fuse.ENODATA
}

func (f *filesystem) ListXAttr(_ cancel, in *fuse.InHeader, dest []byte) (uint32, fuse.Status) {
	xattrs, err := f.xattrs(in)
	if err != nil {
		return 0, f.status(err)
	}
	var names strings.Builder
	for _, x := range xattrs {
		if !isACL(x.Name) {
			names.WriteString(x.Name + "\x00")
		}
	}
	return replyBytes(dest, names.String())
}

func (f *filesystem) SetXAttr(_ cancel, in *fuse.SetXAttrIn, name string, value []byte) fuse.Status {
	if isACL(name) {
		return fuse.ENOTSUP
	}
	return f.status(f.tree.SetXattr(handle(&in.InHeader), overlay.Xattr{Name: name, Value: string(value)}, int(in.Flags)))
}

func (f *filesystem) RemoveXAttr(_ cancel, in *fuse.InHeader, name string) fuse.Status {
	if isACL(name) {
		return fuse.ENOTSUP
	}
	return f.status(f.tree.RemoveXattr(handle(in), name))
}
