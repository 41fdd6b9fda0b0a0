//! Every event must decode to what was encoded, in both forms.

use proptest::prelude::*;

use super::long::MARKS;
use super::{Codec, MAX_EVENT_BYTES};
use crate::event::{Collective, CollectivePattern, Event, Rma, SendMode, TeamEvent};

/// Makes events of every kind, with fields that are derived from three numbers.
fn every_kind([a, b, c]: [u64; 3]) -> Vec<Event> {
    let (node, comm, peer, tag, request) = (a as u32, b as u32, c as u32, b >> 1, c >> 6);
    let [is_root, sends, receives] = [a, b, c].map(|number| number % 2 == 1);
    let mut events = vec![
        Event::Call { node, enter: b, leave: c },
        Event::Call { node, enter: c.wrapping_add(a), leave: c.wrapping_add(a).wrapping_add(b) },
        Event::Polled { node, ticks: b },
        Event::Communicator { comm, id: a, rank: peer, size: node, side: 2 },
        Event::EarlierCollectives { comm, blocking: a, nonblocking: c },
        Event::Neighbour { comm, peer, is_source: sends },
        Event::Receive { request: Some(request), comm, source: None, tag: Some(tag) },
        Event::Receive { request: None, comm, source: Some(peer), tag: None },
        Event::Probe { comm, source: peer, tag, message: sends.then_some(request) },
        Event::MatchedReceive { request: receives.then_some(request), message: a >> 6 },
        Event::Completed { request },
        Event::WildcardCompleted { request: b >> 6, source: peer, tag },
        Event::Cancelled { request },
    ];
    let request = is_root.then_some(a >> 6);
    events.extend(SendMode::ALL.iter().map(|&mode| Event::Send { request, comm, peer, tag, bytes: a, mode }));
    let what = |pattern| Collective { pattern, is_root, sends, receives, bytes: a };
    events.extend(CollectivePattern::ALL.iter().map(|&pattern| Event::Collective {
        request,
        comm,
        what: what(pattern),
    }));
    events.extend(Rma::ALL.iter().map(|&action| Event::Rma { comm, action, peer: sends.then_some(peer) }));
    let (fork, begin) =
        (TeamEvent::Fork { team: peer, barrier: node }, TeamEvent::Begin { team: node, location_id: peer });
    events.extend(
        [fork, begin, TeamEvent::Barrier, TeamEvent::Arrive, TeamEvent::Join, TeamEvent::Leave { location_id: node }]
            .map(Event::Team),
    );
    events.extend(MARKS);
    events
}

/// Encodes and decodes `events`, and returns the size of their encoding in bytes.
fn assert_round_trip(events: Vec<Event>) -> usize {
    let (mut codec, mut bytes, mut room) = (Codec::default(), Vec::new(), [0; MAX_EVENT_BYTES]);
    for &event in &events {
        let (mut inlined, mut other_room) = (codec, [0; MAX_EVENT_BYTES]);
        let length = codec.encode(event, &mut room);
        if let Event::Call { node, enter, leave } = event {
            let other_length = inlined.encode_call(node, enter, leave, &mut other_room);
            assert_eq!((&other_room[..other_length], inlined), (&room[..length], codec));
        }
        bytes.extend(&room[..length]);
    }
    let (mut codec, mut rest) = (Codec::default(), &bytes[..]);
    assert_eq!(std::iter::from_fn(|| codec.decode(&mut rest)).collect::<Vec<_>>(), events);
    bytes.len()
}

proptest! {
    #[test]
    fn events_come_back_with_numbers_of_every_length(numbers: [u64; 3], shifts in [0..64, 0..64, 0..64]) {
        assert_round_trip(every_kind([0, 1, 2].map(|index| numbers[index] >> shifts[index])));
    }
}

#[test]
fn events_come_back_on_both_sides_of_each_limit_of_the_short_forms() {
    let edges = [0, 1, 64, 128, 192, 255, 256, 0xfffe, 0xffff, 0x1_0000, 0x1_fffd, 0x1_fffe, 0x2_0000, 0xffff_ffff];
    for numbers in edges.into_iter().flat_map(|a| edges.into_iter().flat_map(move |b| edges.map(|c| [a, b, c]))) {
        assert_round_trip(every_kind(numbers));
    }
    let start = |request| Event::Receive { request: Some(request), comm: 0, source: Some(1), tag: None };
    let size =
        |second, ended| assert_round_trip(vec![start(1 << 20), start(second), Event::Completed { request: ended }]);
    for (step, back) in (0..6).flat_map(|step| [-1, 0, 0xffff, 0x1_0000].map(|back| (step, back))) {
        let request: u64 = (1 << 20) + step;
        size(request, request.wrapping_sub_signed(back));
    }
    assert_eq!(assert_round_trip(vec![start(3), Event::Completed { request: 3 }]), 6 + 3);
}
