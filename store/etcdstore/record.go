package etcdstore

import (
	"context"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/holdfast-lock/holdfast/driver"
)

func newRecord(e *entry) recordValue {
	return recordValue{Format: format, Entry: e.Tag, Owner: e.Owner, Token: e.created, Written: stampNow()}
}

func (l *line) recordIsBy(tag string) bool { return l.record != nil && l.record.Entry == tag }

func (s *Store) putRecord(name string, value recordValue, expiry deadline) clientv3.Op {
	value.Expires = expiry.promise()
	return clientv3.OpPut(s.recordKey(name), value.encode(), clientv3.WithLease(expiry.lease))
}

// startRecord writes a holder's "started" record, or extends it, to last for d
// and for as long as the record that is there.
func (s *Store) startRecord(ctx context.Context, l *line, e *entry, d time.Duration) (clientv3.Op, error) {
	value := newRecord(e)
	if l.recordIsBy(e.Tag) {
		value = l.record.recordValue
	} else if l.record != nil {
		value.Earlier = new(l.record.recordValue)
		value.Earlier.Earlier = nil
	}
	expiry, err := s.newDeadline(ctx, d, max(shareFor, d/startedShare))
	if err == nil && l.record != nil {
		expiry, err = s.extend(ctx, l.record.Expires, l.record.lease, expiry, d)
	}
	return s.putRecord(l.name, value, expiry), err
}

// finishRecord returns the write, if any, that records a holder's outcome.
func (s *Store) finishRecord(ctx context.Context, req driver.LeaveRequest, l *line, e *entry) ([]clientv3.Op, error) {
	var value recordValue
	switch {
	case req.Outcome == driver.Done:
		value = newRecord(e)
		value.Done, value.Result = true, req.Result
	case req.Outcome == driver.Failed && l.recordIsBy(e.Tag):
		if earlier := l.record.Earlier; earlier != nil {
			return []clientv3.Op{clientv3.OpPut(l.record.key, earlier.encode(), clientv3.WithLease(earlier.Expires.Lease))}, nil
		}
		return []clientv3.Op{clientv3.OpDelete(l.record.key)}, nil
	case req.Outcome == driver.Unknown && l.recordIsBy(e.Tag):
		value = l.record.recordValue
	default:
		return nil, nil
	}
	expiry, err := s.newDeadline(ctx, req.Remember, shareFor)
	if err == nil && value.Earlier != nil {
		expiry, err = s.extend(ctx, value.Earlier.Expires, l.record.lease, expiry, req.Remember)
	}
	return []clientv3.Op{s.putRecord(l.name, value, expiry)}, err
}

// Forget implements [driver.Store].
func (s *Store) Forget(ctx context.Context, name string) (*driver.Record, error) {
	return call(ctx, s, func(ctx context.Context) (*driver.Record, error) {
		for {
			l, err := s.read(ctx, name, true)
			if err != nil {
				return nil, err
			}
			if l.damage != nil {
				return nil, l.damage
			}
			d := s.describer(ctx)
			record := d.record(l)
			if d.err != nil || record == nil || record.State == driver.RecordRunning {
				return record, d.err
			}
			outcome, err := s.commit(ctx, change{
				when: []clientv3.Cmp{l.record.unchanged()},
				then: []clientv3.Op{clientv3.OpDelete(l.record.key)},
			})
			if err != nil || outcome.applied {
				return record, err
			}
		}
	})
}
