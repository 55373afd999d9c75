package policies

import "testing"

func TestCheckNotOlder(t *testing.T) {
	revision := func(name string) BundleVersion { return BundleVersion{Digest: "digest of " + name, Revision: name} }
	first, second := BundleVersion{Digest: "first"}, BundleVersion{Digest: "second"}
	for name, test := range map[string]struct {
		history   []BundleVersion
		candidate BundleVersion
		rejected  bool
	}{
		"first bundle":              {nil, first, false},
		"active bundle":             {[]BundleVersion{first, second}, second, false},
		"replaced bundle":           {[]BundleVersion{first, second}, first, true},
		"new unversioned bundle":    {[]BundleVersion{first}, second, false},
		"higher number":             {[]BundleVersion{revision("9")}, revision("10"), false},
		"lower number":              {[]BundleVersion{revision("10")}, revision("9"), true},
		"lower version":             {[]BundleVersion{revision("v1.10.0")}, revision("1.9.3"), true},
		"earlier date":              {[]BundleVersion{revision("2027-01-08")}, revision("2026-12-31"), true},
		"earlier time in its zone":  {[]BundleVersion{revision("2027-01-08T10:00:00Z")}, revision("2027-01-08T11:00:00+02:00"), true},
		"commit hashes":             {[]BundleVersion{revision("f3a9c1d")}, revision("0b7e2aa"), false},
		"lower number after a hash": {[]BundleVersion{revision("5"), revision("f3a9c1d")}, revision("4"), true},
		"revision added":            {[]BundleVersion{first}, revision("1"), false},
		"revision removed":          {[]BundleVersion{revision("1")}, first, true},
		"earlier iat":               {[]BundleVersion{{Digest: "a", IssuedAt: 200}}, BundleVersion{Digest: "b", IssuedAt: 100}, true},
		"later iat, lower revision": {[]BundleVersion{{Digest: "a", Revision: "2", IssuedAt: 100}}, BundleVersion{Digest: "b", Revision: "1", IssuedAt: 200}, false},
	} {
		if err := test.candidate.CheckNotOlder(test.history); (err != nil) != test.rejected {
			t.Errorf("%s: error = %v, expected rejected = %t", name, err, test.rejected)
		}
	}
}
