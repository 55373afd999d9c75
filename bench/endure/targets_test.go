package main

import "testing"

func TestSoakAllowsWarmingUpAndFailsALeak(t *testing.T) {
	for leak, samples := range map[bool][]float64{false: {20, 60, 100, 101, 99, 104, 103, 102}, true: {100, 105, 110, 115, 120, 125, 130, 135}} {
		if err := (&metricSeries{unit: 1, noise: 4, samples: samples}).check(); (err != nil) != leak {
			t.Errorf("%v: %v", samples, err)
		}
	}
}

func TestOverloadFailsOnEachMiss(t *testing.T) {
	for actual, passes := range map[loadResult]bool{
		{Done: 1, Busy: 9, PeakMB: 299}:                   true,
		{Done: 1, Busy: 9, PeakMB: 300}:                   false,
		{Done: 1, Busy: 9}:                                false,
		{Done: 1, PeakMB: 100}:                            false,
		{Busy: 9, PeakMB: 100}:                            false,
		{Done: 1, Busy: 9, PeakMB: 100, BusyMedian: 1000}: false,
	} {
		if err := (load{sheds: true}).check(actual); (err == nil) != passes {
			t.Errorf("%+v: %v", actual, err)
		}
	}
}
