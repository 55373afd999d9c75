package audit

// AuthorMasksKey names the detail that lists the masks of whoever wrote a record's arguments or note.
// A record without it counts as written by someone who had none.
const AuthorMasksKey = "author_masks"
