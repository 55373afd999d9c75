package e2e

import "testing"

func TestInstructionsMentionSkillsToCallerWithSkills(t *testing.T) {
	s := newERPFixture(t, setup{})
	assertContains(t, s.clerk.client(nil).InitializeResult().Instructions, "Start with list_skills", "idempotency_key")
}

func TestInstructionsOmitSkillsWithoutSkills(t *testing.T) {
	b := newExampleFixture(t, "")
	instructions := b.clerk.client(nil).InitializeResult().Instructions
	assertContains(t, instructions, "search_tools", "idempotency_key")
	assertNotContains(t, instructions+b.clerk.post(listBody).body, "Start with list_skills", "Start here")
}
