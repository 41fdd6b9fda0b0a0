//! Reads `anchor.xml` in one pass, without recursion.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::str::FromStr;

use quick_xml::events::{BytesStart, Event};

use super::anchor_writer::{LIBRARY_KEY, storable};
use crate::error::{Error, damaged};
use crate::limits::{self, at_most};
use crate::model::{
    Anchor, Cnode, Dimension, Group, Location, MetricDefinition, Region, Site, Storage, SystemNode, Topology, ValueType,
};

/// Gives the anchor and, for each metric, the name of its two members without the suffix `.index` or `.data`.
pub fn parse(xml: &str) -> Result<(Anchor, Vec<String>), Error> {
    let xml = without_formulas(xml);
    let mut reader = quick_xml::Reader::from_str(&xml);
    reader.config_mut().expand_empty_elements = true;
    reader.config_mut().allow_dangling_amp = true;
    let mut parser = AnchorParser::default();
    loop {
        match reader.read_event().map_err(|error| damaged(format!("anchor.xml: {}", excerpt(&error.to_string()))))? {
            Event::Start(tag) => parser.start(&tag)?,
            Event::End(tag) => parser.end(&tag)?,
            Event::Text(text) => parser.add_text(&text)?,
            Event::CData(text) => parser.add_text(&text)?,
            Event::GeneralRef(name) => parser.add_text(&unescape(&format!("&{};", &*name)))?,
            Event::Eof => return parser.finish(),
            _ => {}
        }
    }
}

/// Shortens a message of the XML parser, and makes it safe to print, since it may quote the file.
fn excerpt(message: &str) -> String {
    storable(&message.chars().take(200).collect::<String>())
}

/// Removes the formulas of derived metrics. Cube writes them with a raw `<` and unquoted attributes, which is not XML.
fn without_formulas(mut xml: &str) -> Cow<'_, str> {
    let mut kept = String::new();
    while let Some((before, formula)) = xml.split_once("<cubepl") {
        kept.push_str(before);
        xml = formula.split_once("</cubepl").and_then(|(_, end)| end.split_once('>')).map_or("", |(_, rest)| rest);
    }
    if kept.is_empty() { Cow::Borrowed(xml) } else { Cow::Owned(kept + xml) }
}

fn unescape(text: &str) -> Cow<'_, str> {
    quick_xml::escape::unescape(text).unwrap_or(Cow::Borrowed(text))
}

fn attribute(tag: &BytesStart<'_>, key: &str) -> Option<String> {
    // The parser's check for repeated attributes is off, because it takes quadratic time.
    let found = tag
        .attributes()
        .with_checks(false)
        .flatten()
        .find(|attribute| attribute.key.as_ref().eq_ignore_ascii_case(key))?;
    Some(unescape(&found.value).into_owned())
}

fn optional<T: FromStr>(tag: &BytesStart<'_>, key: &str) -> Option<T> {
    attribute(tag, key)?.trim().parse().ok()
}

fn required<T: FromStr>(tag: &BytesStart<'_>, key: &str) -> Result<T, Error> {
    optional(tag, key).ok_or_else(|| damaged(format!("anchor.xml: a <{}> has no valid {key}", tag.name().as_ref())))
}

/// An element whose end tag has not come yet, with its index in the anchor.
#[derive(Clone, Copy)]
enum OpenElement {
    Cube,
    Metric(usize),
    Region(usize),
    Cnode(usize),
    Node(usize),
    Group(usize),
    Location(usize),
    Topology(usize),
    Coordinate { location: usize },
    Other,
}

#[derive(Default)]
struct AnchorParser {
    anchor: Anchor,
    stems: Vec<String>,
    region_ids: HashMap<u64, usize>,
    /// The id of each location, in the order of the document. A location's id is its column in the rows.
    columns: Vec<usize>,
    open: Vec<OpenElement>,
    /// The text since the last tag.
    text: String,
}

/// Appends `entry` and gives its index.
fn append<T>(list: &mut Vec<T>, entry: T) -> usize {
    list.push(entry);
    list.len() - 1
}

impl AnchorParser {
    fn add_text(&mut self, text: &str) -> Result<(), Error> {
        at_most(self.text.len() + text.len(), limits::TEXT, "bytes in one text")?;
        self.text.push_str(text);
        Ok(())
    }

    fn start(&mut self, tag: &BytesStart<'_>) -> Result<(), Error> {
        at_most(self.open.len(), limits::DEPTH, "levels of nesting")?;
        at_most(tag.len(), limits::TEXT, "bytes in one tag")?;
        self.text.clear();
        let anchor = &mut self.anchor;
        let outer = self.open.last().copied();
        let opened = match (tag.name().as_ref(), outer) {
            ("cube", None) => OpenElement::Cube,
            (_, None) => return Err(Error::Foreign("its anchor.xml is another kind of document")),
            ("attr", Some(OpenElement::Cube)) => {
                anchor.attributes.extend(attribute(tag, "key").zip(attribute(tag, "value")));
                OpenElement::Other
            }
            ("attr", Some(OpenElement::Region(region))) => {
                if attribute(tag, "key").as_deref() == Some(LIBRARY_KEY) {
                    anchor.regions[region].library = attribute(tag, "value").unwrap_or_default();
                }
                OpenElement::Other
            }
            ("metric", _) => {
                let ghost = if attribute(tag, "viztype").as_deref() == Some("GHOST") { "ghost_" } else { "" };
                self.stems.push(format!("{ghost}{}", required::<u64>(tag, "id")?));
                let storage = match attribute(tag, "type").as_deref() {
                    Some("INCLUSIVE") => Storage::Inclusive,
                    Some(kind) if kind == "SIMPLE" || kind.contains("DERIVED") => Storage::Absent,
                    _ => Storage::Exclusive,
                };
                let parent = if let Some(OpenElement::Metric(parent)) = outer { Some(parent) } else { None };
                OpenElement::Metric(append(
                    &mut anchor.metrics,
                    MetricDefinition { parent, storage, ..MetricDefinition::default() },
                ))
            }
            ("region", _) => {
                let (file, line) = (attribute(tag, "mod").unwrap_or_default(), optional(tag, "begin"));
                let index = append(&mut anchor.regions, Region { file, line, ..Region::default() });
                self.region_ids.insert(required(tag, "id")?, index);
                OpenElement::Region(index)
            }
            ("cnode", _) => {
                let region = self.region_ids.get(&required(tag, "calleeId")?);
                let region = *region.ok_or_else(|| damaged("anchor.xml: a cnode calls an undefined region"))?;
                let site = attribute(tag, "mod").zip(optional(tag, "line")).map(|(file, line)| Site { file, line });
                let parent = if let Some(OpenElement::Cnode(parent)) = outer { Some(parent) } else { None };
                OpenElement::Cnode(append(&mut anchor.cnodes, Cnode { parent, region, site }))
            }
            (class @ ("systemtreenode" | "machine" | "node"), _) => {
                let parent = if let Some(OpenElement::Node(parent)) = outer { Some(parent) } else { None };
                OpenElement::Node(append(
                    &mut anchor.system,
                    SystemNode { parent, name: String::new(), class: class.into() },
                ))
            }
            ("locationgroup" | "process", Some(OpenElement::Node(node))) => OpenElement::Group(append(
                &mut anchor.groups,
                Group { node, kind: "process".into(), ..Group::default() },
            )),
            ("location" | "thread", Some(OpenElement::Group(group))) => {
                self.columns.push(required(tag, "id")?);
                let location = Location { group, kind: "thread".into(), ..Location::default() };
                OpenElement::Location(append(&mut anchor.locations, location))
            }
            ("cart", _) => {
                let name = attribute(tag, "name").unwrap_or_default();
                OpenElement::Topology(append(&mut anchor.topologies, Topology { name, ..Topology::default() }))
            }
            ("dim", Some(OpenElement::Topology(topology))) => {
                anchor.topologies[topology].dimensions.push(Dimension {
                    name: attribute(tag, "name").unwrap_or_default(),
                    size: required(tag, "size")?,
                    periodic: attribute(tag, "periodic").is_some_and(|text| text.eq_ignore_ascii_case("true")),
                });
                OpenElement::Other
            }
            ("coord", _) => (optional(tag, "locId").or_else(|| optional(tag, "thrdId")))
                .map_or(OpenElement::Other, |location| OpenElement::Coordinate { location }),
            _ => OpenElement::Other,
        };
        self.open.push(opened);
        check_counts(&self.anchor)
    }

    fn end(&mut self, tag: &str) -> Result<(), Error> {
        let text = std::mem::take(&mut self.text);
        let number = |text: &str| text.trim().parse().map_err(|_| damaged(format!("anchor.xml: bad <{tag}>")));
        let anchor = &mut self.anchor;
        let closed = self.open.pop();
        let Some(&outer) = self.open.last() else { return Ok(()) };
        match (outer, tag) {
            (OpenElement::Metric(metric), "uniq_name") => anchor.metrics[metric].name = text,
            (OpenElement::Metric(metric), "disp_name") => anchor.metrics[metric].title = text,
            (OpenElement::Metric(metric), "uom") => anchor.metrics[metric].unit = text,
            (OpenElement::Metric(metric), "descr") => anchor.metrics[metric].description = text,
            (OpenElement::Metric(metric), "val") if text.trim() == "VOID" => {
                anchor.metrics[metric].storage = Storage::Absent
            }
            (OpenElement::Metric(metric), "dtype") => match ValueType::parse(text.trim()) {
                Some(value_type) => anchor.metrics[metric].value_type = value_type,
                None => anchor.metrics[metric].storage = Storage::Absent,
            },
            (OpenElement::Region(region), "name") => anchor.regions[region].name = text,
            (OpenElement::Region(region), "mangled_name") => anchor.regions[region].mangled_name = text,
            (OpenElement::Region(region), "paradigm") => anchor.regions[region].paradigm = text,
            (OpenElement::Region(region), "role") => anchor.regions[region].role = text,
            (OpenElement::Region(region), "descr") => anchor.regions[region].description = text,
            (OpenElement::Node(node), "name") => anchor.system[node].name = text,
            (OpenElement::Node(node), "class") => anchor.system[node].class = text,
            (OpenElement::Group(group), "name") => anchor.groups[group].name = text,
            (OpenElement::Group(group), "rank") => anchor.groups[group].rank = number(&text)?,
            (OpenElement::Group(group), "type") => anchor.groups[group].kind = text,
            (OpenElement::Location(location), "name") => anchor.locations[location].name = text,
            (OpenElement::Location(location), "rank") => anchor.locations[location].rank = number(&text)?,
            (OpenElement::Location(location), "type") => anchor.locations[location].kind = text,
            (OpenElement::Topology(topology), _) => {
                if let Some(OpenElement::Coordinate { location }) = closed {
                    let position = text.split_whitespace().map(number).collect::<Result<_, _>>()?;
                    anchor.topologies[topology].coordinates.push((location, position));
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn finish(self) -> Result<(Anchor, Vec<String>), Error> {
        let mut anchor = self.anchor;
        if !self.open.is_empty() {
            return Err(Error::Cut("anchor.xml ends inside an element".into()));
        }
        if anchor.metrics.is_empty() || anchor.cnodes.is_empty() || anchor.locations.is_empty() {
            return Err(damaged("anchor.xml lacks metrics, call paths or locations"));
        }
        if anchor.attributes.get("CLUSTERING").is_some_and(|value| value == "ON") {
            return Err(Error::Unsupported("its iterations are clustered".into()));
        }
        if HashSet::<&String>::from_iter(&self.stems).len() < self.stems.len() {
            return Err(damaged("anchor.xml: two metrics have the same id"));
        }
        check_names(&anchor)?;
        let mut by_column: Vec<_> = self.columns.into_iter().zip(anchor.locations).collect();
        by_column.sort_by_key(|&(column, _)| column);
        if by_column.iter().enumerate().any(|(index, &(column, _))| index != column) {
            return Err(damaged("anchor.xml: location ids have gaps or repeats"));
        }
        anchor.locations = by_column.into_iter().map(|(_, location)| location).collect();
        for Topology { dimensions, coordinates, .. } in &mut anchor.topologies {
            coordinates.retain(|(location, position)| {
                let fits = position.iter().zip(&*dimensions).all(|(&place, dimension)| place < dimension.size);
                *location < anchor.locations.len() && position.len() == dimensions.len() && fits
            });
        }
        Ok((anchor, self.stems))
    }
}

/// Checks the sizes of the anchor's lists. This takes constant time, so the parser calls it after each start tag.
fn check_counts(anchor: &Anchor) -> Result<(), Error> {
    at_most(anchor.metrics.len(), limits::METRICS, "metrics")?;
    at_most(anchor.regions.len(), limits::TREE_ENTRIES, "regions")?;
    at_most(anchor.cnodes.len(), limits::TREE_ENTRIES, "call paths")?;
    at_most(anchor.system.len(), limits::TREE_ENTRIES, "system nodes")?;
    at_most(anchor.groups.len(), limits::GROUPS, "processes")?;
    at_most(anchor.locations.len(), limits::LOCATIONS, "locations")?;
    at_most(anchor.metrics.len() * anchor.locations.len(), limits::PAIRS, "metrics times locations")?;
    at_most(anchor.metrics.len() * anchor.cnodes.len(), limits::PAIRS, "metrics times call paths")?;
    at_most(anchor.attributes.len(), limits::EXTRAS, "attributes")?;
    at_most(anchor.topologies.len(), limits::EXTRAS, "topologies")?;
    at_most(
        anchor.topologies.last().map_or(0, |last| last.dimensions.len()),
        limits::EXTRAS,
        "dimensions in a topology",
    )
}

/// Bounds the text of all call paths. Without this, a small file in which many cnodes call one region with a long name
/// would make reports print, and allocate, far more than the file holds.
fn check_names(anchor: &Anchor) -> Result<(), Error> {
    let (mut along_path, mut in_all) = (Vec::<usize>::with_capacity(anchor.cnodes.len()), 0);
    for cnode in &anchor.cnodes {
        let region = &anchor.regions[cnode.region];
        let length = region.name.len() + cnode.parent.map_or(0, |parent| along_path[parent]);
        at_most(length, limits::PATH_TEXT, "bytes of names in one call path")?;
        along_path.push(length);
        in_all += region.name.len() + region.mangled_name.len() + region.file.len() + region.library.len();
    }
    at_most(in_all, limits::TREE_TEXT, "bytes of names in its call tree")
}
