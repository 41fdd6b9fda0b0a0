//! A hostile file is refused with its cause, and a damaged one never causes a panic.

use std::io::{Cursor, Write};

use flate2::Compression;
use flate2::write::{GzEncoder, ZlibEncoder};
use popmeter_cube::algebra::{AlgebraPlan, Cut, MetricCoupling, Operand};
use popmeter_cube::{Error, Row, Writer, limits};
use proptest::prelude::*;
use proptest::sample::{Index, select};

const METRIC: &str = r#"<metric id="0" type="INCLUSIVE"><uniq_name>time</uniq_name><dtype>DOUBLE</dtype></metric>"#;
const CALLS: &str = r#"<cnode id="0" calleeId="0"><cnode id="1" calleeId="0"></cnode></cnode>"#;
const DENSE: &[u8] = b"CUBEX.INDEX\x01\0\0\0\0\0\x03";

fn xml(metrics: &str, name: &str, calls: &str) -> String {
    format!(
        r#"<cube version="4.4"><metrics>{metrics}</metrics><program><region id="0"><name>{name}</name></region>{calls}
        </program><system><systemtreenode Id="0"><name>n</name><locationgroup Id="0"><rank>0</rank><location Id="0">
        <rank>0</rank></location></locationgroup></systemtreenode><topologies><cart name="c" ndims="1">
        <dim name="x" size="1" periodic="true"/><coord locId="0">0</coord></cart></topologies></system></cube>"#
    )
}

fn member(name: &str, size: u64, content: &[u8]) -> Vec<u8> {
    let mut bytes = vec![0; 512];
    for (at, text) in [(0, name), (124, &format!("{size:011o}")), (257, "ustar")] {
        bytes[at..at + text.len()].copy_from_slice(text.as_bytes());
    }
    bytes.extend(content);
    bytes.resize(bytes.len().next_multiple_of(512), 0);
    bytes
}

fn file(anchor: impl AsRef<[u8]>, index: &[u8], data: &[u8]) -> Vec<u8> {
    let members = [("0.index", index), ("0.data", data), ("anchor.xml", anchor.as_ref())];
    members.iter().flat_map(|(name, content)| member(name, content.len() as u64, content)).collect()
}

fn plain(values: [f64; 2]) -> Vec<u8> {
    [&b"CUBEX.DATA"[..], values.map(f64::to_le_bytes).as_flattened()].concat()
}

/// A compressed data member with two rows. The second row's offset is `second` times the length of the first's stream.
fn compressed(row: &[u8], second: u64) -> Vec<u8> {
    let mut stream = ZlibEncoder::new(Vec::new(), Compression::best());
    stream.write_all(row).unwrap();
    let stream = stream.finish().unwrap();
    let length = stream.len() as u64;
    let table = [2, 0, 0, length, 8, second * length, length].map(u64::to_le_bytes);
    [&b"ZCUBEX.DATA"[..], table.as_flattened(), &stream.repeat(1 + second as usize)].concat()
}

fn read(file: Vec<u8>) -> Result<Vec<Row>, Error> {
    let Operand { anchor, mut reader } = Operand::open(Cursor::new(file))?;
    let mut rows = Vec::new();
    for metric in 0..anchor.metrics.len() {
        reader.rows(&anchor, metric, |_, row| rows.push(row.clone()))?;
    }
    Ok(rows)
}

#[track_caller]
fn assert_refused(file: Vec<u8>, cause: &str) {
    let message = read(file).unwrap_err().to_string();
    assert!(message.contains(cause) && message.len() < 400 && !message.contains(char::is_control), "{message}");
}

fn with_anchor(anchor: impl AsRef<[u8]>) -> Vec<u8> {
    member("anchor.xml", anchor.as_ref().len() as u64, anchor.as_ref())
}

fn nested(depth: usize) -> String {
    r#"<cnode calleeId="0">"#.repeat(depth) + &"</cnode>".repeat(depth)
}

#[test]
fn the_files_that_these_tests_spoil_are_sound() {
    let read = |data: &[u8]| read(file(xml(METRIC, "f", CALLS), DENSE, data)).unwrap();
    assert_eq!(read(&plain([3.0, 1.0])), [Row::Real(vec![2.0]), Row::Real(vec![1.0])]);
    assert_eq!(read(&compressed(&1f64.to_le_bytes(), 1)), [Row::Real(vec![0.0]), Row::Real(vec![1.0])]);
}

#[test]
fn sizes_that_lie() {
    assert_refused(member("anchor.xml", (1 << 33) - 1, b"<cube>"), "has 512 of its 8589934591 bytes");
    let anchor = xml(METRIC, "f", CALLS);
    assert_refused(
        file(&anchor, b"CUBEX.INDEX\x01\0\0\0\0\0\x01\xff\xff\xff\xff", &plain([0.0; 2])),
        "has a bad index",
    );
    assert_refused(file(&anchor, DENSE, &plain([0.0; 2])[..18]), "does not fit its index");
}

#[test]
fn nesting_is_read_up_to_its_limit() {
    // `<cube>` and `<program>` enclose the call tree, and only `<program>` counts towards the limit on depth.
    assert_eq!(read(with_anchor(xml(METRIC, "f", &nested(limits::DEPTH - 1)))).unwrap(), []);
    assert_refused(with_anchor(xml(METRIC, "f", &nested(limits::DEPTH))), "more than 10000 levels of nesting");
    assert_refused(with_anchor(format!("<cube>{}", "<a>".repeat(100_000))), "levels of nesting");
}

#[test]
fn compression_bombs() {
    let mut bomb = GzEncoder::new(Vec::new(), Compression::best());
    bomb.write_all(&vec![b' '; 1 << 20]).unwrap();
    assert_refused(with_anchor(bomb.finish().unwrap()), "its compressed anchor.xml expands past");
    let anchor = xml(METRIC, "f", CALLS);
    assert_refused(file(&anchor, DENSE, &compressed(&[0; 100_000], 1)), "does not expand to 8 bytes");
    assert_refused(file(&anchor, DENSE, &compressed(&[0; 8], 0)), "does not fit its index");
    assert_refused(with_anchor(xml(&METRIC.repeat(2), "f", CALLS)), "two metrics have the same id");
}

#[test]
fn huge_counts_and_names() {
    let metrics: String = (0..=limits::METRICS).map(|id| format!(r#"<metric id="{id}"/>"#)).collect();
    assert_refused(with_anchor(xml(&metrics, "f", CALLS)), "more than 2000 metrics");
    let longest = "x".repeat(limits::TEXT);
    assert_refused(with_anchor(xml(METRIC, &format!("{longest}&amp;"), CALLS)), "bytes in one text");
    assert_refused(with_anchor(format!(r#"<cube version="{longest}">"#)), "bytes in one tag");
    assert_refused(with_anchor(xml(METRIC, &longest, &nested(5))), "bytes of names in one call path");
    assert_refused(with_anchor(xml(METRIC, &longest, &nested(1).repeat(257))), "bytes of names in its call tree");
}

#[test]
fn values_that_are_no_numbers() {
    for (value, text) in [(f64::NAN, "NaN"), (f64::NEG_INFINITY, "-inf"), (1e300, "1e300")] {
        let file = file(xml(METRIC, "f", CALLS), DENSE, &plain([1.0, value]));
        assert_refused(file, &format!(r#"metric "time" has the value {text}"#));
    }
    let minimum = xml(&METRIC.replace("DOUBLE", "MINDOUBLE").replace("INCLUSIVE", "EXCLUSIVE"), "f", CALLS);
    assert_eq!(
        read(file(minimum, DENSE, &plain([1.0, f64::MAX]))).unwrap(),
        [Row::Real(vec![1.0]), Row::Real(vec![0.0])]
    );
}

#[test]
fn an_error_quotes_little_of_the_file_and_no_escape() {
    assert_refused(with_anchor(format!("<cube></\u{1b}[2J{}>", "x".repeat(9999))), "anchor.xml: ");
}

/// If `file` can be opened, combines it with the `sound` file, and checks that the result can be read.
fn combine(file: &[u8], sound: &[u8]) {
    let [Ok(first), Ok(second)] = [file, sound].map(|file| Operand::open(Cursor::new(file))) else { return };
    let (a, b) = (&first.anchor, &second.anchor);
    let cut = Cut { roots: [1].into(), pruned: [2].into(), ..Cut::default() };
    let plans = [
        AlgebraPlan::mean(&[a, b], MetricCoupling::by_unit),
        AlgebraPlan::diff(a, b, MetricCoupling::by_unit),
        AlgebraPlan::cut(a, &cut, |_| true),
    ];
    let mut operands = [first, second];
    for plan in plans.into_iter().flatten() {
        let mut writer = Writer::new(Cursor::new(Vec::new()));
        if plan.write_rows(&mut operands, &mut writer).is_ok() {
            let rows = read(writer.finish(&plan.anchor).unwrap().into_inner()).unwrap();
            assert!(rows.iter().all(|row| row.reals().count() == plan.anchor.locations.len()));
        }
    }
}

/// Fragments to insert into an anchor. They are well-formed, so they get past the XML parser to the checks behind it.
const PIECES: [&str; 12] = [
    METRIC,
    CALLS,
    r#"<metric id="1" type="POSTDERIVED"><metric id="2"><uniq_name>time</uniq_name></metric></metric>"#,
    "<dtype>TAU_ATOMIC</dtype>",
    "<role>artificial</role>",
    r#"<region id="0"/>"#,
    r#"<systemtreenode Id="0"/>"#,
    r#"<node><process><thread id="1"/></process></node>"#,
    r#"<locationgroup Id="0"/>"#,
    r#"<location Id="1"/>"#,
    r#"<coord locId="1">7 7</coord>"#,
    "<rank>4294967295</rank>",
];

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), cases: 500, ..Default::default() })]

    #[test]
    fn any_shape_of_anchor_is_combined_or_refused(pieces in prop::collection::vec((any::<Index>(), select(&PIECES)), 1..5)) {
        let sound = xml(METRIC, "f", CALLS);
        let mut anchor = sound.clone();
        for (place, piece) in pieces {
            let ends: Vec<_> = anchor.match_indices('>').map(|(at, _)| at + 1).collect();
            anchor.insert_str(*place.get(&ends), piece);
        }
        let sound = file(sound, DENSE, &plain([3.0, 1.0]));
        combine(&with_anchor(&anchor), &sound);
        combine(&file(&anchor, DENSE, &plain([3.0, 1.0])), &sound);
    }

    #[test]
    fn any_compressed_data_is_combined_or_refused(changes in prop::collection::vec((any::<Index>(), any::<u8>()), 1..4)) {
        let (anchor, sound) = (xml(METRIC, "f", CALLS), compressed(&1f64.to_le_bytes(), 1));
        let mut data = sound.clone();
        for (place, byte) in changes {
            *place.get_mut(&mut data) = byte;
        }
        combine(&file(&anchor, DENSE, &data), &file(&anchor, DENSE, &sound));
    }
}
