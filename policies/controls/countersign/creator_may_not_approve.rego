package countersign

import data.controls.creator_may_not_approve as settings
import data.countersign_base

# Whoever created a record may not approve it.
deny contains message if {
	settings.approve[input.tool.name]
	settings.orgs[input.org.id]
	some tool, _ in settings.create
	some write in input.history
	write.tool == tool
	countersign_base.by_caller(write)
	message := concat(" ", [
		"You created this record, so someone else must approve it.",
		"A person and their keys count as one, as do all keys without an owner.",
	])
}
