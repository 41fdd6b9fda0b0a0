//! Writes `anchor.xml`. CubeLib parses it with a grammar for one exact layout, so the text is laid out by hand.

use std::fmt::{self, Display, Formatter, Write};

use crate::model::Anchor;

/// The key of the `<attr>` in a region that holds its library. Cube has no field for that.
pub const LIBRARY_KEY: &str = "popmeter.library";

/// Whether XML forbids this character, or it can control a terminal, break a line or reverse the direction of text.
pub fn is_unprintable(c: char) -> bool {
    let is_bidi = matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    c.is_control() || is_bidi || matches!(c, '\u{2028}' | '\u{2029}' | '\u{fffe}' | '\u{ffff}')
}

/// `text` as a profile stores it: each unprintable character becomes the replacement character U+FFFD.
pub fn storable(text: &str) -> String {
    text.replace(is_unprintable, "\u{fffd}")
}

/// Displays text with XML's special characters escaped. It uses named entities, since CubeLib knows no numeric ones.
struct Escaped<'a>(&'a str);

impl Display for Escaped<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        storable(self.0).chars().try_for_each(|c| match c {
            '&' => f.write_str("&amp;"),
            '<' => f.write_str("&lt;"),
            '>' => f.write_str("&gt;"),
            '"' => f.write_str("&quot;"),
            '\'' => f.write_str("&apos;"),
            c => f.write_char(c),
        })
    }
}

fn fields(f: &mut Formatter<'_>, fields: &[(&str, &str)]) -> fmt::Result {
    fields.iter().try_for_each(|(tag, text)| writeln!(f, "<{tag}>{}</{tag}>", Escaped(text)))
}

/// Writes a tree, given as a list in pre-order, as nested `tag` elements. `open` writes all that precedes an entry's
/// children, including its start tag.
fn tree(
    f: &mut Formatter<'_>,
    tag: &str,
    parents: impl Iterator<Item = Option<usize>>,
    mut open: impl FnMut(&mut Formatter<'_>, usize) -> fmt::Result,
) -> fmt::Result {
    let mut ancestors = Vec::new();
    for (index, parent) in parents.enumerate() {
        while ancestors.last().copied() != parent {
            ancestors.pop().expect("entries are in pre-order");
            writeln!(f, "</{tag}>")?;
        }
        open(f, index)?;
        ancestors.push(index);
    }
    ancestors.iter().try_for_each(|_| writeln!(f, "</{tag}>"))
}

/// Displays an anchor as the content of `anchor.xml`.
pub struct Xml<'a>(pub &'a Anchor);

impl Display for Xml<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<cube version=\"4.4\">\n")?;
        for (key, value) in &self.0.attributes {
            writeln!(f, r#"<attr key="{}" value="{}"/>"#, Escaped(key), Escaped(value))?;
        }
        f.write_str("<metrics>\n")?;
        self.metrics(f)?;
        f.write_str("</metrics>\n<program>\n")?;
        self.program(f)?;
        f.write_str("</program>\n<system>\n")?;
        self.system(f)?;
        self.topologies(f)?;
        f.write_str("</system>\n</cube>\n")
    }
}

impl Xml<'_> {
    fn metrics(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let metrics = &self.0.metrics;
        tree(f, "metric", metrics.iter().map(|metric| metric.parent), |f, id| {
            let metric = &metrics[id];
            writeln!(f, r#"<metric id="{id}" type="EXCLUSIVE">"#)?;
            fields(f, &[("disp_name", &metric.title), ("uniq_name", &metric.name)])?;
            fields(f, &[("dtype", metric.value_type.written_name()), ("uom", &metric.unit)])?;
            fields(f, &[("url", ""), ("descr", &metric.description)])
        })
    }

    fn program(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (id, region) in self.0.regions.iter().enumerate() {
            let begin = region.line.map_or(-1, i64::from);
            writeln!(f, r#"<region id="{id}" mod="{}" begin="{begin}" end="-1">"#, Escaped(&region.file))?;
            fields(f, &[("name", &region.name), ("mangled_name", &region.mangled_name)])?;
            fields(f, &[("paradigm", &region.paradigm), ("role", &region.role)])?;
            fields(f, &[("url", ""), ("descr", &region.description)])?;
            if !region.library.is_empty() {
                writeln!(f, r#"<attr key="{LIBRARY_KEY}" value="{}"/>"#, Escaped(&region.library))?;
            }
            f.write_str("</region>\n")?;
        }
        let cnodes = &self.0.cnodes;
        tree(f, "cnode", cnodes.iter().map(|cnode| cnode.parent), |f, id| {
            write!(f, r#"<cnode id="{id}""#)?;
            if let Some(site) = &cnodes[id].site {
                write!(f, r#" line="{}" mod="{}""#, site.line, Escaped(&site.file))?;
            }
            writeln!(f, r#" calleeId="{}">"#, cnodes[id].region)
        })
    }

    fn system(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Anchor { system, groups, locations, .. } = self.0;
        let mut groups = groups.iter().enumerate().peekable();
        let mut locations = locations.iter().enumerate().peekable();
        tree(f, "systemtreenode", system.iter().map(|node| node.parent), |f, node| {
            writeln!(f, r#"<systemtreenode Id="{node}">"#)?;
            fields(f, &[("name", &system[node].name), ("class", &system[node].class)])?;
            while let Some((group_id, group)) = groups.next_if(|(_, group)| group.node == node) {
                writeln!(f, r#"<locationgroup Id="{group_id}">"#)?;
                fields(f, &[("name", &group.name), ("rank", &group.rank.to_string()), ("type", &group.kind)])?;
                while let Some((id, thread)) = locations.next_if(|(_, location)| location.group == group_id) {
                    writeln!(f, r#"<location Id="{id}">"#)?;
                    fields(f, &[("name", &thread.name), ("rank", &thread.rank.to_string()), ("type", &thread.kind)])?;
                    f.write_str("</location>\n")?;
                }
                f.write_str("</locationgroup>\n")?;
            }
            Ok(())
        })?;
        assert!(groups.next().is_none() && locations.next().is_none(), "groups and locations are in document order");
        Ok(())
    }

    fn topologies(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str("<topologies>\n")?;
        for topology in &self.0.topologies {
            writeln!(f, r#"<cart name="{}" ndims="{}">"#, Escaped(&topology.name), topology.dimensions.len())?;
            for dimension in &topology.dimensions {
                let (name, size, periodic) = (Escaped(&dimension.name), dimension.size, dimension.periodic);
                writeln!(f, r#"<dim name="{name}" size="{size}" periodic="{periodic}"/>"#)?;
            }
            for (location, position) in &topology.coordinates {
                let position: Vec<_> = position.iter().map(u32::to_string).collect();
                writeln!(f, r#"<coord locId="{location}">{}</coord>"#, position.join(" "))?;
            }
            f.write_str("</cart>\n")?;
        }
        f.write_str("</topologies>\n")
    }
}
