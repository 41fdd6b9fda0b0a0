//! Perfetto's trace format: a list of packets in Protocol Buffers. The types have only the fields that are used, with the numbers
//! that Perfetto's `trace_packet.proto` and `track_event.proto` give them.
//!
//! Each rank is a process, each thread or stream a track in it, and each message a flow from one slice to another.

use std::io::Read;

use popmeter_whatif::{Excerpt, Slice, SliceKind};
use prost::Message;
use serde_json::json;

#[derive(Clone, PartialEq, Message)]
struct TraceFile {
    #[prost(message, repeated, tag = "1")]
    packets: Vec<Packet>,
}

#[derive(Clone, PartialEq, Message)]
struct Packet {
    #[prost(uint64, optional, tag = "8")]
    timestamp: Option<u64>,
    #[prost(uint32, tag = "10")]
    sequence: u32,
    #[prost(message, optional, tag = "11")]
    event: Option<TrackEvent>,
    #[prost(message, optional, tag = "12")]
    interned: Option<InternedData>,
    #[prost(uint32, tag = "13")]
    sequence_flags: u32,
    #[prost(message, optional, tag = "60")]
    track: Option<TrackDescriptor>,
}

#[derive(Clone, PartialEq, Message)]
struct TrackDescriptor {
    #[prost(uint64, tag = "1")]
    uuid: u64,
    #[prost(string, tag = "2")]
    name: String,
    #[prost(message, optional, tag = "3")]
    process: Option<ProcessDescriptor>,
    #[prost(message, optional, tag = "4")]
    thread: Option<ThreadDescriptor>,
    #[prost(uint64, tag = "5")]
    parent_uuid: u64,
}

#[derive(Clone, PartialEq, Message)]
struct ProcessDescriptor {
    #[prost(uint32, tag = "1")]
    pid: u32,
    #[prost(string, tag = "6")]
    name: String,
}

#[derive(Clone, PartialEq, Message)]
struct ThreadDescriptor {
    #[prost(uint32, tag = "1")]
    pid: u32,
    #[prost(uint32, tag = "2")]
    tid: u32,
    #[prost(string, tag = "5")]
    name: String,
}

#[derive(Clone, PartialEq, Message)]
struct TrackEvent {
    #[prost(uint64, repeated, packed = "false", tag = "3")]
    category_ids: Vec<u64>,
    #[prost(message, repeated, tag = "4")]
    annotations: Vec<Annotation>,
    #[prost(uint32, tag = "9")]
    kind: u32,
    #[prost(uint64, tag = "10")]
    name_id: u64,
    #[prost(uint64, tag = "11")]
    track_uuid: u64,
    #[prost(string, tag = "23")]
    name: String,
    #[prost(fixed64, repeated, packed = "false", tag = "47")]
    flow_ids: Vec<u64>,
    #[prost(fixed64, repeated, packed = "false", tag = "48")]
    terminating_flow_ids: Vec<u64>,
}

#[derive(Clone, PartialEq, Message)]
struct Annotation {
    #[prost(uint64, tag = "1")]
    name_id: u64,
    #[prost(uint64, optional, tag = "3")]
    number: Option<u64>,
    #[prost(uint64, tag = "17")]
    text_id: u64,
}

/// Texts that events refer to by number. No number may be 0.
#[derive(Clone, PartialEq, Message)]
struct InternedData {
    #[prost(message, repeated, tag = "1")]
    categories: Vec<InternedText>,
    #[prost(message, repeated, tag = "2")]
    event_names: Vec<InternedText>,
    #[prost(message, repeated, tag = "3")]
    annotation_names: Vec<InternedText>,
    #[prost(message, repeated, tag = "29")]
    annotation_texts: Vec<InternedText>,
}

#[derive(Clone, PartialEq, Message)]
struct InternedText {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(string, tag = "2")]
    text: String,
}

const SLICE_BEGIN: u32 = 1;
const SLICE_END: u32 = 2;
const INSTANT: u32 = 3;
/// The flags of the packet that defines the interned texts, and of those that use them.
const STARTS_SEQUENCE: u32 = 1;
const USES_INTERNED: u32 = 2;
/// The names of annotations, which are numbered from 1.
const ANNOTATIONS: [&str; 2] = ["detail", "bytes sent"];
const KINDS: [SliceKind; 9] = {
    use SliceKind::{Computation, DeviceWork, File, GpuCall, Mpi, NotTraced, OpenMp, Region, Wait};
    [Region, Computation, Mpi, OpenMp, File, GpuCall, DeviceWork, Wait, NotTraced]
};
/// The track of the critical path. Those of the ranks follow it, and then those of the excerpt.
const PATH_TRACK: u64 = 1;

fn packet() -> Packet {
    Packet { sequence: 1, ..Packet::default() }
}

/// The first packet of each file, by which a file is known as popmeter's.
fn first_packet() -> Packet {
    let name = "Critical path (popmeter)".to_owned();
    Packet { track: Some(TrackDescriptor { uuid: PATH_TRACK, name, ..TrackDescriptor::default() }), ..packet() }
}

pub fn is_empty_or_ours(file: impl Read) -> bool {
    let (ours, mut start) = (TraceFile { packets: vec![first_packet()] }.encode_to_vec(), Vec::new());
    file.take(ours.len() as u64).read_to_end(&mut start).is_ok() && (start.is_empty() || start == ours)
}

fn interned(texts: impl IntoIterator<Item = String>) -> Vec<InternedText> {
    texts.into_iter().zip(1..).map(|(text, id)| InternedText { id, text }).collect()
}

/// The flows that start at a slice, those that end at it, and the bytes of the former.
#[derive(Clone, Default)]
struct SliceFlows {
    starting: Vec<u64>,
    ending: Vec<u64>,
    bytes: u64,
}

struct PacketWriter(Vec<u8>);

impl PacketWriter {
    fn write(&mut self, packet: Packet) {
        TraceFile { packets: vec![packet] }.encode(&mut self.0).expect("a vector grows");
    }

    fn track(&mut self, track: TrackDescriptor) {
        self.write(Packet { track: Some(track), ..packet() });
    }

    fn event(&mut self, time: u64, event: TrackEvent) {
        self.write(Packet { timestamp: Some(time), event: Some(event), sequence_flags: USES_INTERNED, ..packet() });
    }

    /// A flow ends at an instant just inside the end of the receive's slice. If it ended at the slice itself, Perfetto would drop
    /// or reverse it wherever the sender was late.
    fn end_slice(&mut self, track_uuid: u64, end: u64, terminating_flow_ids: Vec<u64>) {
        let event = TrackEvent { track_uuid, ..TrackEvent::default() };
        if !terminating_flow_ids.is_empty() {
            let name = "message received".to_owned();
            self.event(end, TrackEvent { kind: INSTANT, name, terminating_flow_ids, ..event.clone() });
        }
        self.event(end, TrackEvent { kind: SLICE_END, ..event });
    }

    fn slices(&mut self, track_uuid: u64, slices: &[Slice], flows: Vec<SliceFlows>) {
        let mut open = Vec::new();
        for (slice, SliceFlows { starting, ending, bytes }) in slices.iter().zip(flows) {
            let closed = open.drain(open.len().min(slice.depth as usize)..).rev();
            closed.for_each(|(end, flows)| self.end_slice(track_uuid, end, flows));
            let detail = Annotation { name_id: 1, number: None, text_id: u64::from(slice.detail) + 1 };
            let sent = (!starting.is_empty()).then_some(Annotation { name_id: 2, number: Some(bytes), text_id: 0 });
            let begin = TrackEvent {
                category_ids: KINDS
                    .iter()
                    .zip(1..)
                    .filter(|&(&kind, _)| kind == slice.kind)
                    .map(|(_, id)| id)
                    .collect(),
                annotations: [detail].into_iter().chain(sent).collect(),
                kind: SLICE_BEGIN,
                name_id: u64::from(slice.name) + 1,
                track_uuid,
                flow_ids: starting,
                ..TrackEvent::default()
            };
            self.event(slice.start, begin);
            open.push((slice.end, ending));
        }
        open.into_iter().rev().for_each(|(end, flows)| self.end_slice(track_uuid, end, flows));
    }
}

pub fn encode(excerpt: &Excerpt, program: &str) -> Vec<u8> {
    let mut writer = PacketWriter(Vec::new());
    writer.write(first_packet());
    let of_tracks = excerpt.tracks.iter().map(|track| format!("rank {}, {}", track.rank, track.name));
    let texts = interned(excerpt.texts.iter().cloned().chain(of_tracks));
    let texts = InternedData {
        categories: interned(KINDS.map(|kind| json!(kind).as_str().unwrap_or_default().to_owned())),
        event_names: texts.clone(),
        annotation_names: interned(ANNOTATIONS.map(String::from)),
        annotation_texts: texts,
    };
    writer.write(Packet { interned: Some(texts), sequence_flags: STARTS_SEQUENCE, ..packet() });

    let mut flows = Vec::from_iter(excerpt.tracks.iter().map(|track| vec![SliceFlows::default(); track.slices.len()]));
    let tracks = &excerpt.tracks;
    for (arrow, id) in excerpt.arrows.iter().zip(1..) {
        let ([from, send], [to, receive]) = (arrow.from.map(|it| it as usize), arrow.to.map(|it| it as usize));
        flows[from][send].starting.push(id);
        flows[from][send].bytes = flows[from][send].bytes.saturating_add(arrow.bytes);
        flows[to][receive].ending.push(id);
    }
    let ranks = u64::from(tracks.last().map_or(0, |track| track.rank)) + 1;
    let mut described_rank = None;
    for ((track, flows), index) in tracks.iter().zip(flows).zip(0..) {
        // Perfetto takes the number 0 for the system's idle task, and threads must not share a number with a process.
        let (pid, parent_uuid, uuid) =
            (track.rank + 1, PATH_TRACK + 1 + u64::from(track.rank), PATH_TRACK + 1 + ranks + index);
        if described_rank.replace(track.rank) != Some(track.rank) {
            let process = Some(ProcessDescriptor { pid, name: format!("{program}, rank {}", track.rank) });
            writer.track(TrackDescriptor { uuid: parent_uuid, process, ..TrackDescriptor::default() });
        }
        let name = track.name.clone();
        writer.track(match track.thread {
            Some(number) => {
                let thread = ThreadDescriptor { pid, tid: if number == 0 { pid } else { uuid as u32 }, name };
                TrackDescriptor { uuid, thread: Some(thread), ..TrackDescriptor::default() }
            }
            None => TrackDescriptor { uuid, name, parent_uuid, ..TrackDescriptor::default() },
        });
        writer.slices(uuid, &track.slices, flows);
    }
    let on_path = Vec::from_iter(excerpt.critical_path.iter().map(|segment| {
        let name = excerpt.texts.len() as u32 + segment.track;
        Slice { start: segment.start, end: segment.end, kind: SliceKind::Region, depth: 0, name, detail: name }
    }));
    writer.slices(PATH_TRACK, &on_path, vec![SliceFlows::default(); on_path.len()]);
    writer.0
}
