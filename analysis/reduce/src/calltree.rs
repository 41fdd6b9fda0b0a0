//! A call tree of named regions. Calls to one region from one parent are one node, whatever their lines.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use popmeter_cube::{Cnode, Region, Site, storable};
use popmeter_pop::convention::ARTIFICIAL_PARADIGM;
use serde::{Deserialize, Serialize};

pub type RegionId = u32;
pub type PathId = u32;
pub const ROOT: PathId = 0;

/// Each rank's tree is capped, but ranks may all differ.
const MAX_UNIFIED_PATHS: usize = 200_000;

pub fn artificial(name: &str, description: &str) -> Region {
    let (paradigm, role) = (ARTIFICIAL_PARADIGM.to_owned(), "artificial".to_owned());
    Region { name: name.to_owned(), description: description.to_owned(), paradigm, role, ..Region::default() }
}

pub fn pooled() -> Region {
    artificial("[other call paths]", "Call paths that came after the call tree was full.")
}

fn identity(region: &Region) -> [&String; 4] {
    [&region.name, &region.mangled_name, &region.file, &region.paradigm]
}

#[derive(Clone, Serialize, Deserialize)]
struct Node {
    parent: PathId,
    region: RegionId,
    /// Known, and the same for all the calls.
    site: Option<Site>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct CallTree {
    regions: Vec<Region>,
    nodes: Vec<Node>,
    /// Whether merging has filled the tree.
    pub overflowed: bool,
    // A tree that has travelled is only read, so its indexes stay behind.
    #[serde(skip)]
    region_ids: HashMap<[String; 4], RegionId>,
    #[serde(skip)]
    children: HashMap<(PathId, RegionId), PathId>,
}

impl CallTree {
    pub fn new(program: &str) -> Self {
        let (regions, nodes) = (Vec::new(), vec![Node { parent: ROOT, region: 0, site: None }]);
        let mut tree = Self { regions, nodes, overflowed: false, region_ids: HashMap::new(), children: HashMap::new() };
        tree.intern(&artificial(program, "The whole program."));
        tree
    }

    pub fn region(&self, id: RegionId) -> &Region {
        &self.regions[id as usize]
    }

    pub fn region_of(&self, path: PathId) -> &Region {
        self.region(self.nodes[path as usize].region)
    }

    /// From the outermost on, without the root.
    pub fn names(&self, path: PathId) -> Vec<&str> {
        let ancestry = std::iter::successors(Some(path), |&path| Some(self.nodes[path as usize].parent));
        let mut names: Vec<_> =
            ancestry.take_while(|&path| path != ROOT).map(|path| &*self.region_of(path).name).collect();
        names.reverse();
        names
    }

    /// For each path, the outermost parallel region that it is in or is.
    pub fn outermost_regions(&self) -> Vec<Option<PathId>> {
        let mut regions: Vec<Option<PathId>> = Vec::with_capacity(self.nodes.len());
        for (node, id) in self.nodes.iter().zip(0..) {
            let above = regions.get(node.parent as usize).copied().flatten();
            regions.push(above.or(popmeter_pop::is_parallel(self.region(node.region)).then_some(id)));
        }
        regions
    }

    /// A number that is the same on all ranks for paths that unify into one.
    pub fn identity(&self, mut path: PathId) -> u64 {
        let mut hasher = DefaultHasher::new();
        while path != ROOT {
            let node = &self.nodes[path as usize];
            identity(self.region(node.region)).hash(&mut hasher);
            path = node.parent;
        }
        hasher.finish()
    }

    pub fn intern(&mut self, region: &Region) -> RegionId {
        let id = *self.region_ids.entry(identity(region).map(String::clone)).or_insert_with(|| {
            self.regions.push(region.clone());
            self.regions.len() as RegionId - 1
        });
        // Only a copy of the function that was not inlined tells its first line.
        let line = &mut self.regions[id as usize].line;
        *line = line.or(region.line);
        id
    }

    pub fn child(&mut self, parent: PathId, region: RegionId, site: Option<&Site>) -> PathId {
        let id = *self.children.entry((parent, region)).or_insert_with(|| {
            self.nodes.push(Node { parent, region, site: site.cloned() });
            self.nodes.len() as PathId - 1
        });
        self.nodes[id as usize].site.take_if(|known| Some(&*known) != site);
        id
    }

    pub fn child_named(&mut self, parent: PathId, region: &Region) -> PathId {
        let region = self.intern(region);
        self.child(parent, region, None)
    }

    /// Adds the paths of `other`, and returns where each is now.
    pub fn merge(&mut self, other: &Self) -> Vec<PathId> {
        self.overflowed |= other.overflowed;
        let mut regions = vec![None; other.regions.len()];
        let mut places = vec![ROOT];
        for node in &other.nodes[1..] {
            let definition = other.region(node.region);
            let region = *regions[node.region as usize].get_or_insert_with(|| self.intern(definition));
            let parent = places[node.parent as usize];
            if self.nodes.len() < MAX_UNIFIED_PATHS || self.children.contains_key(&(parent, region)) {
                places.push(self.child(parent, region, node.site.as_ref()));
                continue;
            }
            self.overflowed = true;
            let pool = self.child_named(ROOT, &pooled());
            let holds_values = definition.paradigm != crate::paths::FUNCTION_PARADIGM;
            places.push(if holds_values { self.child(pool, region, None) } else { pool });
        }
        places
    }

    /// The tree as Cube wants it, and each path's cnode. Siblings stay in the order in which they were first seen.
    pub fn to_cube(&self) -> (Vec<Region>, Vec<Cnode>, Vec<PathId>) {
        let mut children = vec![Vec::new(); self.nodes.len()];
        for (id, node) in self.nodes.iter().enumerate().skip(1) {
            children[node.parent as usize].push(id);
        }
        let (mut regions, mut cnodes) = (Vec::new(), Vec::new());
        let (mut region_of, mut cnode_of) = (vec![None; self.regions.len()], vec![ROOT; self.nodes.len()]);
        let mut pending = vec![ROOT as usize];
        while let Some(id) = pending.pop() {
            let node = &self.nodes[id];
            let region = *region_of[node.region as usize].get_or_insert_with(|| {
                let region = self.region(node.region);
                regions.push(Region { name: storable(&region.name), ..region.clone() });
                regions.len() - 1
            });
            cnode_of[id] = cnodes.len() as PathId;
            let parent = (id != ROOT as usize).then(|| cnode_of[node.parent as usize] as usize);
            let site = node.site.as_ref().map(|site| Site { file: storable(&site.file), line: site.line });
            cnodes.push(Cnode { parent, region, site });
            pending.extend(children[id].iter().rev());
        }
        (regions, cnodes, cnode_of)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trees_that_all_differ_are_pooled_and_keep_their_calls() {
        let function =
            |name: String| Region { name, paradigm: crate::paths::FUNCTION_PARADIGM.into(), ..Region::default() };
        let mut other = CallTree::new("app");
        for number in 0..MAX_UNIFIED_PATHS {
            let caller = other.child_named(ROOT, &function(number.to_string()));
            other.child_named(caller, &Region { name: "MPI_Send".into(), paradigm: "mpi".into(), ..Region::default() });
        }
        let mut all = CallTree::new("app");
        let last = &all.merge(&other).last().map(|&place| all.nodes[place as usize].clone()).unwrap();
        assert_eq!(all.region(last.region).name, "MPI_Send");
        assert_eq!(*all.region(all.nodes[last.parent as usize].region), pooled());
        assert_eq!((all.overflowed, all.nodes.len()), (true, MAX_UNIFIED_PATHS + 2));
    }
}
