//! A profile that is written reads back unchanged, and reading a damaged one gives an error that names the damage.

use std::io::Cursor;

use popmeter_cube::*;
use proptest::prelude::*;

fn anchor(name: &str) -> Anchor {
    let metric = |parent, name: &str, value_type| MetricDefinition {
        parent,
        name: name.into(),
        value_type,
        ..MetricDefinition::default()
    };
    let location = |group| Location { group, name: "Master thread".into(), rank: 0, kind: "thread".into() };
    let group = |node, rank| Group { node, name: format!("MPI Rank {rank}"), rank, kind: "process".into() };
    let node = |parent| SystemNode { parent, name: name.into(), class: "node".into() };
    let site = Some(Site { file: name.into(), line: 7 });
    let parents = [None, Some(0), Some(1), Some(2), Some(1), Some(0), Some(5), Some(0)];
    Anchor {
        attributes: [("Creator".into(), name.into())].into(),
        metrics: vec![
            metric(None, "time", ValueType::Double),
            metric(Some(0), "empty", ValueType::Double),
            metric(None, "visits", ValueType::COUNT),
        ],
        regions: vec![Region { name: name.into(), line: Some(3), library: name.into(), ..Region::default() }],
        cnodes: parents.map(|parent| Cnode { parent, region: 0, site: site.clone() }).into(),
        system: vec![node(None), node(Some(0)), node(Some(0))],
        groups: vec![group(1, 1), group(2, 0)],
        locations: vec![location(0), location(1)],
        topologies: vec![Topology {
            name: name.into(),
            dimensions: vec![Dimension { name: "x".into(), size: 2, periodic: true }],
            coordinates: vec![(0, vec![1]), (1, vec![0])],
        }],
    }
}

fn rows() -> Vec<(usize, usize, Row)> {
    vec![(0, 3, Row::Real(vec![0.1, 2.5])), (0, 6, Row::Real(vec![0.0, 1e-9])), (2, 7, Row::Count(vec![u64::MAX, 1]))]
}

fn write(anchor: &Anchor) -> Vec<u8> {
    let mut writer = Writer::new(Cursor::new(Vec::new()));
    for (metric, cnode, row) in rows() {
        writer.row(anchor, metric, cnode, &row).unwrap();
    }
    writer.finish(anchor).unwrap().into_inner()
}

type Rows = Vec<(usize, usize, Row)>;

fn read(file: &[u8]) -> Result<(Anchor, Rows), Error> {
    let (anchor, mut reader) = Reader::open(Cursor::new(file))?;
    let mut rows = Vec::new();
    for metric in 0..anchor.metrics.len() {
        reader.rows(&anchor, metric, |cnode, row| rows.push((metric, cnode, row.clone())))?;
    }
    Ok((anchor, rows))
}

#[test]
fn markup_in_names_stays_text() {
    let anchor = anchor(" operator<<(a&, \"b\") </cube><cubepl> &#10; 'é' ");
    assert_eq!(read(&write(&anchor)).unwrap(), (anchor, rows()));
}

#[test]
fn control_characters_are_replaced() {
    let (anchor, _) = read(&write(&anchor("a\0b\rc\u{1b}"))).unwrap();
    assert_eq!(anchor.regions[0].name, "a\u{fffd}b\u{fffd}c\u{fffd}");
}

#[test]
fn no_member_fills_its_last_block() {
    for length in 0..512 {
        let mut anchor = anchor("a");
        anchor.regions[0].description = "x".repeat(length);
        let file = write(&anchor);
        assert_eq!(file[file.len() - 1025], 0, "with a description of {length} bytes");
    }
}

#[test]
fn a_file_cut_anywhere_is_refused() {
    let file = write(&anchor("a"));
    let end = file.iter().rposition(|&byte| byte != 0).unwrap();
    for length in 512..=end {
        assert!(matches!(read(&file[..length]), Err(Error::Cut(_))), "cut to {length} bytes");
    }
    assert!(matches!(read(b""), Err(Error::Foreign("it is empty"))));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), cases: 2000, ..Default::default() })]

    #[test]
    fn a_damaged_file_reads_whole_rows_or_fails(changes in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 1..4)) {
        let mut file = write(&anchor("a"));
        for (place, byte) in changes {
            *place.get_mut(&mut file) = byte;
        }
        if let Ok((anchor, rows)) = read(&file) {
            prop_assert!(rows.iter().all(|(_, _, row)| row.reals().count() == anchor.locations.len()));
        }
    }
}
