package queue

import (
	"strings"
	"testing"
	"time"

	"github.com/holdfast-lock/holdfast/driver"
)

func TestUnknownFieldsLastAsLongAsWhatHasThem(t *testing.T) {
	text := `{"format":1,"last_token":"5","OfState":{"a":[1e3]},
		"entries":[{"id":"A","mode":"exclusive","token":"5","joined":1,"expires":99,"of_entry":12345678901234567890}],
		"record":{"id":"Z","token":"4","written":1,"expires":99,"of_record":"x"}}`
	const ofState, ofEntry, ofRecord = `"OfState":{"a":[1e3]}`, `"of_entry":12345678901234567890`, `"of_record":"x"`
	step := func(change func(*State), want ...string) {
		t.Helper()
		state, err := Decode([]byte(text))
		if err != nil {
			t.Fatal(err)
		}
		change(state)
		text = string(state.Clone().Encode())
		for _, field := range []string{ofState, ofEntry, ofRecord} {
			if strings.Count(text, field) != strings.Count(strings.Join(want, ""), field) {
				t.Fatalf("want just %q in %s", want, text)
			}
		}
	}
	a, b := driver.Ref{ID: "A"}, driver.Ref{ID: "B"}
	step(func(s *State) { s.Join(driver.JoinRequest{Ref: b, TTL: time.Hour, Wait: true}, 2) }, ofState, ofEntry, ofRecord)
	step(func(s *State) { s.Leave(driver.LeaveRequest{Ref: a}, 3) }, ofState, ofRecord)
	step(func(s *State) { s.Renew(driver.RenewRequest{Ref: b, Once: driver.RerunUnknown, TTL: time.Hour}, 4) }, ofState)
	text = strings.Replace(text, ofState+",", "", 1)
	step(func(s *State) { s.Leave(driver.LeaveRequest{Ref: b, Outcome: driver.Failed}, 5) }, ofRecord)
}

func TestTextAfterAStateIsDamage(t *testing.T) {
	if _, err := Decode([]byte(`{"format":1} {`)); err == nil {
		t.Fatal("it was accepted")
	}
}
