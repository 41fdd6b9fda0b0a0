//! Reads `anchor.xml` in one pass, without recursion.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::str::FromStr;

use quick_xml::events::{BytesStart, Event};

use crate::{Anchor, Cnode, Dimension, Error, Group, Location, Metric, Region, Site, Storage, SystemNode, Topology};
use crate::{ValueType, damaged, limits, storable};

/// The anchor, and for each metric the stem of its members' names.
pub fn parse(xml: &str) -> Result<(Anchor, Vec<String>), Error> {
    let xml = without_formulas(xml);
    let mut reader = quick_xml::Reader::from_str(&xml);
    reader.config_mut().expand_empty_elements = true;
    reader.config_mut().allow_dangling_amp = true;
    let mut parser = Parser::default();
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

/// A message that quotes the file, made short and harmless.
fn excerpt(message: &str) -> String {
    storable(&message.chars().take(200).collect::<String>())
}

/// CubePL formulas hold raw `<` and unquoted attributes, which no XML parser takes.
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
    // The check for repeated attributes takes quadratic time.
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
enum Open {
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
struct Parser {
    anchor: Anchor,
    stems: Vec<String>,
    region_ids: HashMap<u64, usize>,
    columns: Vec<usize>,
    open: Vec<Open>,
    text: String,
}

fn append<T>(list: &mut Vec<T>, entry: T) -> usize {
    list.push(entry);
    list.len() - 1
}

impl Parser {
    fn add_text(&mut self, text: &str) -> Result<(), Error> {
        limits::at_most(self.text.len() + text.len(), limits::TEXT, "bytes in one text")?;
        self.text.push_str(text);
        Ok(())
    }

    fn start(&mut self, tag: &BytesStart<'_>) -> Result<(), Error> {
        limits::at_most(self.open.len(), limits::DEPTH, "levels of nesting")?;
        limits::at_most(tag.len(), limits::TEXT, "bytes in one tag")?;
        self.text.clear();
        let anchor = &mut self.anchor;
        let outer = self.open.last().copied();
        let opened = match (tag.name().as_ref(), outer) {
            ("cube", None) => Open::Cube,
            (_, None) => return Err(Error::Foreign("its anchor.xml is another kind of document")),
            ("attr", Some(Open::Cube)) => {
                anchor.attributes.extend(attribute(tag, "key").zip(attribute(tag, "value")));
                Open::Other
            }
            ("metric", _) => {
                let ghost = if attribute(tag, "viztype").as_deref() == Some("GHOST") { "ghost_" } else { "" };
                self.stems.push(format!("{ghost}{}", required::<u64>(tag, "id")?));
                let storage = match attribute(tag, "type").as_deref() {
                    Some("INCLUSIVE") => Storage::Inclusive,
                    Some(kind) if kind == "SIMPLE" || kind.contains("DERIVED") => Storage::Absent,
                    _ => Storage::Exclusive,
                };
                let parent = if let Some(Open::Metric(parent)) = outer { Some(parent) } else { None };
                Open::Metric(append(&mut anchor.metrics, Metric { parent, storage, ..Metric::default() }))
            }
            ("region", _) => {
                let (file, line) = (attribute(tag, "mod").unwrap_or_default(), optional(tag, "begin"));
                let index = append(&mut anchor.regions, Region { file, line, ..Region::default() });
                self.region_ids.insert(required(tag, "id")?, index);
                Open::Region(index)
            }
            ("cnode", _) => {
                let region = self.region_ids.get(&required(tag, "calleeId")?);
                let region = *region.ok_or_else(|| damaged("anchor.xml: a cnode calls an undefined region"))?;
                let site = attribute(tag, "mod").zip(optional(tag, "line")).map(|(file, line)| Site { file, line });
                let parent = if let Some(Open::Cnode(parent)) = outer { Some(parent) } else { None };
                Open::Cnode(append(&mut anchor.cnodes, Cnode { parent, region, site }))
            }
            (class @ ("systemtreenode" | "machine" | "node"), _) => {
                let parent = if let Some(Open::Node(parent)) = outer { Some(parent) } else { None };
                Open::Node(append(&mut anchor.system, SystemNode { parent, name: String::new(), class: class.into() }))
            }
            ("locationgroup" | "process", Some(Open::Node(node))) => {
                Open::Group(append(&mut anchor.groups, Group { node, kind: "process".into(), ..Group::default() }))
            }
            ("location" | "thread", Some(Open::Group(group))) => {
                self.columns.push(required(tag, "id")?);
                let location = Location { group, kind: "thread".into(), ..Location::default() };
                Open::Location(append(&mut anchor.locations, location))
            }
            ("cart", _) => {
                let name = attribute(tag, "name").unwrap_or_default();
                Open::Topology(append(&mut anchor.topologies, Topology { name, ..Topology::default() }))
            }
            ("dim", Some(Open::Topology(topology))) => {
                anchor.topologies[topology].dimensions.push(Dimension {
                    name: attribute(tag, "name").unwrap_or_default(),
                    size: required(tag, "size")?,
                    periodic: attribute(tag, "periodic").is_some_and(|text| text.eq_ignore_ascii_case("true")),
                });
                Open::Other
            }
            ("coord", _) => (optional(tag, "locId").or_else(|| optional(tag, "thrdId")))
                .map_or(Open::Other, |location| Open::Coordinate { location }),
            _ => Open::Other,
        };
        self.open.push(opened);
        limits::check_counts(&self.anchor)
    }

    fn end(&mut self, tag: &str) -> Result<(), Error> {
        let text = std::mem::take(&mut self.text);
        let number = |text: &str| text.trim().parse().map_err(|_| damaged(format!("anchor.xml: bad <{tag}>")));
        let anchor = &mut self.anchor;
        let closed = self.open.pop();
        let Some(&outer) = self.open.last() else { return Ok(()) };
        match (outer, tag) {
            (Open::Metric(metric), "uniq_name") => anchor.metrics[metric].name = text,
            (Open::Metric(metric), "disp_name") => anchor.metrics[metric].title = text,
            (Open::Metric(metric), "uom") => anchor.metrics[metric].unit = text,
            (Open::Metric(metric), "descr") => anchor.metrics[metric].description = text,
            (Open::Metric(metric), "val") if text.trim() == "VOID" => anchor.metrics[metric].storage = Storage::Absent,
            (Open::Metric(metric), "dtype") => match ValueType::parse(text.trim()) {
                Some(value_type) => anchor.metrics[metric].value_type = value_type,
                None => anchor.metrics[metric].storage = Storage::Absent,
            },
            (Open::Region(region), "name") => anchor.regions[region].name = text,
            (Open::Region(region), "mangled_name") => anchor.regions[region].mangled_name = text,
            (Open::Region(region), "paradigm") => anchor.regions[region].paradigm = text,
            (Open::Region(region), "role") => anchor.regions[region].role = text,
            (Open::Region(region), "descr") => anchor.regions[region].description = text,
            (Open::Node(node), "name") => anchor.system[node].name = text,
            (Open::Node(node), "class") => anchor.system[node].class = text,
            (Open::Group(group), "name") => anchor.groups[group].name = text,
            (Open::Group(group), "rank") => anchor.groups[group].rank = number(&text)?,
            (Open::Group(group), "type") => anchor.groups[group].kind = text,
            (Open::Location(location), "name") => anchor.locations[location].name = text,
            (Open::Location(location), "rank") => anchor.locations[location].rank = number(&text)?,
            (Open::Location(location), "type") => anchor.locations[location].kind = text,
            (Open::Topology(topology), _) => {
                if let Some(Open::Coordinate { location }) = closed {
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
        limits::check_names(&anchor)?;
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
