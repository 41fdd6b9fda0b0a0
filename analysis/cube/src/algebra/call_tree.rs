//! The union of call trees.
//!
//! Paths match by the names of their regions, since files and lines change from one build to the next. Files and
//! lines only decide between siblings that have the same name. Libraries decide nothing: a function gets the first one
//! that any operand names for it.

use std::collections::{HashMap, VecDeque};

use super::pre_order::pre_order;
use crate::model::{Anchor, Cnode, Region, Site};

const ARTIFICIAL: &str = "artificial";

struct UnitedNode<'a> {
    parent: Option<usize>,
    region: &'a Region,
    /// The library of the first region that was merged into this node and names one.
    library: &'a str,
    site: Option<&'a Site>,
    children: Vec<usize>,
}

/// The result's call tree while it is being built. It has one root, node 0, because some readers accept no more.
pub struct UnitedCallTree<'a> {
    nodes: Vec<UnitedNode<'a>>,
}

impl<'a> UnitedCallTree<'a> {
    pub fn new(root: &'a Region) -> Self {
        let root = UnitedNode { parent: None, region: root, library: &root.library, site: None, children: Vec::new() };
        Self { nodes: vec![root] }
    }

    pub fn add(&mut self, parent: usize, anchor: &'a Anchor, cnode: usize) -> usize {
        let (region, site, node) = (anchor.region_of(cnode), anchor.cnodes[cnode].site.as_ref(), self.nodes.len());
        let library = &*region.library;
        self.nodes.push(UnitedNode { parent: Some(parent), region, library, site, children: Vec::new() });
        self.nodes[parent].children.push(node);
        node
    }

    /// Drops the call site of `node` if another cnode that is merged into it has a different one.
    pub fn confirm_site(&mut self, node: usize, site: Option<&Site>) {
        self.nodes[node].site.take_if(|known| Some(*known) != site);
    }

    /// Finds or makes a child of `parent` for each of the siblings `cnodes`. No two get the same one.
    fn join(&mut self, parent: usize, anchor: &'a Anchor, cnodes: &[usize]) -> Vec<usize> {
        let mut places = vec![None; cnodes.len()];
        let mut free = self.nodes[parent].children.clone();
        for level in [MatchLevel::Call, MatchLevel::Function, MatchLevel::Name] {
            if free.is_empty() {
                break;
            }
            let mut candidates = HashMap::<_, VecDeque<_>>::new();
            for &node in &free {
                let UnitedNode { region, site, .. } = self.nodes[node];
                candidates.entry(level.key(region, site)).or_default().push_back(node);
            }
            for (place, &cnode) in places.iter_mut().zip(cnodes).filter(|(place, _)| place.is_none()) {
                let key = level.key(anchor.region_of(cnode), anchor.cnodes[cnode].site.as_ref());
                *place = candidates.get_mut(&key).and_then(VecDeque::pop_front);
            }
            free = candidates.into_values().flatten().collect();
            free.sort_unstable();
        }
        let settle = |(place, &cnode): (Option<usize>, &usize)| match place {
            Some(node) => {
                self.confirm_site(node, anchor.cnodes[cnode].site.as_ref());
                if self.nodes[node].library.is_empty() {
                    self.nodes[node].library = &anchor.region_of(cnode).library;
                }
                node
            }
            None => self.add(parent, anchor, cnode),
        };
        places.into_iter().zip(cnodes).map(settle).collect()
    }

    /// Fills in the regions and cnodes of `result`, and gives each node's cnode.
    pub fn finish(self, result: &mut Anchor) -> Vec<usize> {
        let (order, places) = pre_order(self.nodes.iter().map(|node| node.parent));
        // Regions are looked up by their address first, which spares hashing a long name for each cnode.
        let (mut by_address, mut by_content) = (HashMap::new(), HashMap::new());
        for UnitedNode { parent, region, library, site, .. } in order.into_iter().map(|node| &self.nodes[node]) {
            let region = *by_address.entry(std::ptr::from_ref(*region)).or_insert_with(|| {
                let without_library = Region { library: String::new(), ..(*region).clone() };
                *by_content.entry(without_library).or_insert_with_key(|region| {
                    result.regions.push(region.clone());
                    result.regions.len() - 1
                })
            });
            if result.regions[region].library.is_empty() {
                result.regions[region].library.push_str(library);
            }
            result.cnodes.push(Cnode { parent: parent.map(|parent| places[parent]), region, site: site.cloned() });
        }
        places
    }
}

/// How much two siblings must have in common to be matched. The strictest level is tried first.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum MatchLevel {
    /// The name of the region.
    Name,
    /// The name, the symbol and the source file.
    Function,
    /// All of those, and the call site.
    Call,
}

impl MatchLevel {
    fn key<'a>(self, region: &'a Region, site: Option<&'a Site>) -> (&'a str, Option<[&'a str; 2]>, Option<&'a Site>) {
        let function = (self >= Self::Function).then_some([&*region.mangled_name, &*region.file]);
        (&region.name, function, site.filter(|_| self == Self::Call))
    }
}

pub fn roots(anchor: &Anchor) -> Vec<usize> {
    (0..anchor.cnodes.len()).filter(|&cnode| anchor.cnodes[cnode].parent.is_none()).collect()
}

/// Whether the tree has one root, which stands for the whole program and is no code of it.
fn has_program_root(anchor: &Anchor) -> bool {
    anchor.region_of(0).role == ARTIFICIAL && roots(anchor).len() == 1
}

/// The region of the artificial root that is put above a call tree with several roots.
pub fn new_root() -> Region {
    Region { name: "[program]".into(), paradigm: "measurement".into(), role: ARTIFICIAL.into(), ..Region::default() }
}

/// Fills in the regions and cnodes of `result`, and gives for each operand the result's cnode for each of its own.
pub fn unite(anchors: &[&Anchor], result: &mut Anchor) -> Vec<Vec<usize>> {
    let (spare, first) = (new_root(), anchors.first().map(|anchor| anchor.region_of(0)));
    let is_alike =
        |anchor: &&Anchor| roots(anchor).len() == 1 && Some(&anchor.region_of(0).name) == first.map(|root| &root.name);
    let common_root = first.filter(|_| anchors.iter().all(is_alike));
    let program_root = anchors.iter().find(|anchor| has_program_root(anchor)).map(|anchor| anchor.region_of(0));
    let mut tree = UnitedCallTree::new(common_root.or(program_root).unwrap_or(&spare));
    let mut nodes = Vec::new();
    for &anchor in anchors {
        let mut places = vec![0; anchor.cnodes.len()];
        let tops = if common_root.is_some() || has_program_root(anchor) { Vec::new() } else { roots(anchor) };
        tops.iter().zip(tree.join(0, anchor, &tops)).for_each(|(&cnode, node)| places[cnode] = node);
        for (parent, children) in anchor.children().iter().enumerate().filter(|(_, children)| !children.is_empty()) {
            let joined = tree.join(places[parent], anchor, children);
            children.iter().zip(joined).for_each(|(&cnode, node)| places[cnode] = node);
        }
        nodes.push(places);
    }
    let cnodes = tree.finish(result);
    nodes.into_iter().map(|places| places.into_iter().map(|node| cnodes[node]).collect()).collect()
}
