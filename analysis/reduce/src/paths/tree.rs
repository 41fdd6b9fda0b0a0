//! A call tree of named regions. All calls of one region from one parent are one node, whatever their source lines.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use popmeter_cube::{Cnode, Region, Site, storable};
use popmeter_recording::Marker;
use serde::{Deserialize, Serialize};

use super::regions;

/// The index of a region in one [`NamedCallTree`].
pub type RegionId = u32;
/// The index of a call path in one [`NamedCallTree`]. A parent's is less than its children's.
pub type PathId = u32;
/// The index of a call path in the profile, where Cube calls it a cnode and numbers it in pre-order.
pub type CnodeId = u32;

pub const ROOT_PATH: PathId = 0;

/// The limit on the job's tree. The recorder limits each rank's tree, but the ranks' trees may all differ.
const MAX_UNIFIED_PATHS: usize = 200_000;

/// The fields that must be equal for two regions to count as one.
fn region_key(region: &Region) -> [&String; 4] {
    [&region.name, &region.mangled_name, &region.file, &region.paradigm]
}

#[derive(Clone, Serialize, Deserialize)]
struct NamedPath {
    parent: PathId,
    region: RegionId,
    /// The source line of the call, if it is known and the same for all calls.
    site: Option<Site>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct NamedCallTree {
    regions: Vec<Region>,
    nodes: Vec<NamedPath>,
    /// Whether merging has reached the limit, so that some paths have gone to `[other call paths]`.
    pub overflowed: bool,
    // The two indexes are not sent to other ranks, since a tree that has been received is only read.
    #[serde(skip)]
    region_ids: HashMap<[String; 4], RegionId>,
    #[serde(skip)]
    children: HashMap<(PathId, RegionId), PathId>,
}

/// A [`NamedCallTree`] in the form in which Cube stores it.
pub struct CubeCallTree {
    pub regions: Vec<Region>,
    pub cnodes: Vec<Cnode>,
    /// For each path of the original tree, its index in `cnodes`.
    pub cnode_of: Vec<CnodeId>,
}

impl NamedCallTree {
    /// A tree that has only its root, which is named `program`.
    pub fn new(program: &str) -> Self {
        let mut tree = Self {
            regions: Vec::new(),
            nodes: vec![NamedPath { parent: ROOT_PATH, region: 0, site: None }],
            overflowed: false,
            region_ids: HashMap::new(),
            children: HashMap::new(),
        };
        tree.intern(&regions::whole_program(program));
        tree
    }

    pub fn region(&self, id: RegionId) -> &Region {
        &self.regions[id as usize]
    }

    /// The innermost region of `path`.
    pub fn region_of(&self, path: PathId) -> &Region {
        self.region(self.nodes[path as usize].region)
    }

    /// `path`, then its parent, and so on up to the root.
    pub fn ancestry(&self, path: PathId) -> impl Iterator<Item = PathId> {
        std::iter::successors(Some(path), |&path| (path != ROOT_PATH).then(|| self.nodes[path as usize].parent))
    }

    /// The names of the regions on `path`, outermost first, without the root.
    pub fn names(&self, path: PathId) -> Vec<&str> {
        let ancestry = self.ancestry(path);
        let mut names: Vec<_> =
            ancestry.take_while(|&path| path != ROOT_PATH).map(|path| &*self.region_of(path).name).collect();
        names.reverse();
        names
    }

    /// For each path, the outermost OpenMP parallel region that it lies in or is itself.
    pub fn outermost_parallel_regions(&self) -> Vec<Option<PathId>> {
        let mut outermost: Vec<Option<PathId>> = Vec::with_capacity(self.nodes.len());
        for (node, id) in self.nodes.iter().zip(0..) {
            let of_parent = outermost.get(node.parent as usize).copied().flatten();
            outermost.push(of_parent.or(popmeter_pop::is_parallel(self.region(node.region)).then_some(id)));
        }
        outermost
    }

    /// A hash of the regions on `path`. Ranks can compare it without having unified their trees: paths that would unify
    /// into one have the same hash.
    pub fn path_hash(&self, mut path: PathId) -> u64 {
        let mut hasher = DefaultHasher::new();
        while path != ROOT_PATH {
            let node = &self.nodes[path as usize];
            region_key(self.region(node.region)).hash(&mut hasher);
            path = node.parent;
        }
        hasher.finish()
    }

    /// Returns the id of `region`, and adds the region if it is new.
    pub fn intern(&mut self, region: &Region) -> RegionId {
        let id = *self.region_ids.entry(region_key(region).map(String::clone)).or_insert_with(|| {
            self.regions.push(region.clone());
            self.regions.len() as RegionId - 1
        });
        // An inlined copy of a function does not tell its first line, so take that from any copy that does.
        let known = &mut self.regions[id as usize];
        known.line = known.line.or(region.line);
        // A function from a header may have copies in several modules. It is the executable's if that has one, and
        // otherwise goes to the first library by name, so that the order in which the copies are met does not matter.
        if region.library < known.library {
            known.library.clone_from(&region.library);
        }
        id
    }

    /// Returns the path of `region` below `parent`, and adds it if it is new. `site` is the source line of this call.
    pub fn child(&mut self, parent: PathId, region: RegionId, site: Option<&Site>) -> PathId {
        let id = *self.children.entry((parent, region)).or_insert_with(|| {
            self.nodes.push(NamedPath { parent, region, site: site.cloned() });
            self.nodes.len() as PathId - 1
        });
        let known_site = &mut self.nodes[id as usize].site;
        if known_site.as_ref() != site {
            *known_site = None;
        }
        id
    }

    /// Like [`Self::child`], for a region that may be new and that has no call site.
    pub fn child_named(&mut self, parent: PathId, region: &Region) -> PathId {
        let region = self.intern(region);
        self.child(parent, region, None)
    }

    /// Adds the paths of `other`. Returns, for each of them, its id in this tree.
    ///
    /// Once this tree is full, new paths go to `[other call paths]`. Calls and constructs keep their own region below
    /// that, while the program's functions are merged into it.
    pub fn merge(&mut self, other: &Self) -> Vec<PathId> {
        self.overflowed |= other.overflowed;
        let mut new_region_ids = vec![None; other.regions.len()];
        let mut new_ids = vec![ROOT_PATH];
        for node in &other.nodes[1..] {
            let definition = other.region(node.region);
            let region = *new_region_ids[node.region as usize].get_or_insert_with(|| self.intern(definition));
            let parent = new_ids[node.parent as usize];
            if self.nodes.len() < MAX_UNIFIED_PATHS || self.children.contains_key(&(parent, region)) {
                new_ids.push(self.child(parent, region, node.site.as_ref()));
                continue;
            }
            self.overflowed = true;
            let pool = self.child_named(ROOT_PATH, &regions::of_marker(Marker::Pooled));
            new_ids.push(if regions::is_function(definition) { pool } else { self.child(pool, region, None) });
        }
        new_ids
    }

    /// Renumbers the paths in pre-order, and drops the regions that are on no path. Siblings stay in the order in which
    /// they were added.
    pub fn to_cube(&self) -> CubeCallTree {
        let mut children = vec![Vec::new(); self.nodes.len()];
        for (id, node) in self.nodes.iter().enumerate().skip(1) {
            children[node.parent as usize].push(id);
        }
        let mut cube = CubeCallTree { regions: Vec::new(), cnodes: Vec::new(), cnode_of: vec![0; self.nodes.len()] };
        let mut cube_region_of = vec![None; self.regions.len()];
        let mut pending = vec![ROOT_PATH as usize];
        while let Some(id) = pending.pop() {
            let node = &self.nodes[id];
            let region = *cube_region_of[node.region as usize].get_or_insert_with(|| {
                let region = self.region(node.region);
                let [name, library] = [&region.name, &region.library].map(|text| storable(text));
                cube.regions.push(Region { name, library, ..region.clone() });
                cube.regions.len() - 1
            });
            cube.cnode_of[id] = cube.cnodes.len() as CnodeId;
            let parent = (id != ROOT_PATH as usize).then(|| cube.cnode_of[node.parent as usize] as usize);
            let site = node.site.as_ref().map(|site| Site { file: storable(&site.file), line: site.line });
            cube.cnodes.push(Cnode { parent, region, site });
            pending.extend(children[id].iter().rev());
        }
        cube
    }
}

#[cfg(test)]
mod tests {
    use popmeter_metrics::Paradigm;

    use super::*;

    #[test]
    fn copies_of_a_function_in_several_modules_are_one_region() {
        let library_of = |copies: &[&str]| {
            let mut tree = NamedCallTree::new("app");
            for &library in copies {
                tree.child_named(ROOT_PATH, &Region { name: "f".into(), library: library.into(), ..Region::default() });
            }
            assert_eq!(tree.nodes.len(), 2);
            tree.region_of(1).library.clone()
        };
        assert_eq!([library_of(&["liba.so", "libb.so"]), library_of(&["libb.so", "liba.so"])], ["liba.so"; 2]);
        assert_eq!([library_of(&["", "liba.so"]), library_of(&["liba.so", ""])], [""; 2]);
    }

    #[test]
    fn trees_that_all_differ_are_pooled_and_keep_their_calls() {
        let region = |name, paradigm: Paradigm| Region { name, paradigm: paradigm.name().into(), ..Region::default() };
        let mut other = NamedCallTree::new("app");
        for number in 0..MAX_UNIFIED_PATHS {
            let caller = other.child_named(ROOT_PATH, &region(number.to_string(), Paradigm::Function));
            other.child_named(caller, &region("MPI_Send".into(), Paradigm::Mpi));
        }
        let mut all = NamedCallTree::new("app");
        let last = &all.merge(&other).last().map(|&path| all.nodes[path as usize].clone()).unwrap();
        assert_eq!(all.region(last.region).name, "MPI_Send");
        assert_eq!(*all.region_of(last.parent), regions::of_marker(Marker::Pooled));
        assert_eq!((all.overflowed, all.nodes.len()), (true, MAX_UNIFIED_PATHS + 2));
    }
}
