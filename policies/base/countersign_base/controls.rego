package countersign_base

# Whether the caller made an earlier write. A person and the keys that they own count as one,
# and so do all keys without an owner, whose person is empty.
by_caller(write) if write.caller == input.caller.id

by_caller(write) if write.person == input.caller.person

# A key that changed owner counts as one with each owner that it has had.
by_caller(write) if input.caller.id in write.aliases

by_caller(write) if input.caller.person in write.aliases

# The name of a budget or a rate bucket that a person shares with their keys. All keys without an owner share another.
each_person(name, caller) := concat(":", [name, "ownerless"]) if {
	caller.person == ""
} else := concat(":", [name, caller.person])

# Whether a text is one plain address at one of the domains. A list, a quoted name or a route could lead elsewhere.
at_domain(address, domains) if {
	[local, domain] := split(address, "@")
	domain in domains
	regex.match(`^[\pL\pN._+'=-]+$`, local)
}
