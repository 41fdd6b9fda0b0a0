//! What ranks leave on disk when they cannot communicate, and how a profile is made from that.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter};
use std::path::{Path, PathBuf};

use popmeter_transport::{Transport, simulate};
use serde::{Deserialize, Serialize};

use crate::{Destination, Finished, Namer, Process, Progress, Scope, reduce};

/// Ends the name of a directory of pieces.
pub(crate) const DIRECTORY_SUFFIX: &str = ".pieces";
const SUFFIX: &str = ".piece.json";
/// Whoever makes this file tells the user where the pieces are.
const MARKER: &str = "announced";
const FORMAT: u32 = 1;
const MOST_RANKS: u32 = 1 << 20;

/// Why a measurement lacks its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Ending {
    Abort,
    Exit,
    Terminated,
    Snapshot,
}

#[derive(Serialize, Deserialize)]
struct Piece<P> {
    format: u32,
    rank: u32,
    size: u32,
    scope: Scope,
    process: P,
}

/// One rank's place among the pieces of a run.
#[derive(Clone, Debug)]
pub struct Shelf {
    pub directory: PathBuf,
    pub rank: u32,
    pub size: u32,
    pub scope: Scope,
}

impl Shelf {
    fn file(&self) -> PathBuf {
        self.directory.join(format!("{}{SUFFIX}", self.rank))
    }

    /// The piece before stays until this one is whole.
    pub fn save(&self, process: &Process) -> io::Result<()> {
        let (partial, &Self { rank, size, scope, .. }) = (self.file().with_extension("part"), self);
        // The piece before is worth more than the news that there is no measurement.
        process.measurement.as_ref().map_err(|why| io::Error::other(why.clone()))?;
        let write = || {
            // A rank that has failed may take the empty directory away between these two steps.
            let create = || fs::create_dir_all(&self.directory).and_then(|()| File::create(&partial));
            let mut file = BufWriter::new(create().or_else(|_| create()).or_else(|_| create())?);
            serde_json::to_writer(&mut file, &Piece { format: FORMAT, rank, size, scope, process })?;
            file.into_inner()?.sync_all()?;
            fs::rename(&partial, self.file())
        };
        write().inspect_err(|_| _ = fs::remove_file(&partial).and_then(|()| fs::remove_dir(&self.directory)))
    }

    /// Moves on from where an earlier run, which its launcher has named alike, has left this rank's piece.
    pub fn unused(mut self) -> Self {
        let stem = self.directory.with_extension("").into_os_string();
        for number in 2.. {
            if !self.file().exists() {
                break;
            }
            self.directory = [&*stem, format!("_{number}{DIRECTORY_SUFFIX}").as_ref()].join("".as_ref()).into();
        }
        self
    }

    /// True for only one rank of the job.
    pub fn is_first_to_ask(&self) -> bool {
        File::create_new(self.directory.join(MARKER)).is_ok()
    }

    /// The last rank to do so takes the directory with it.
    pub fn clear(&self) {
        fs::remove_file(self.file()).and_then(|()| fs::remove_dir(&self.directory)).ok();
    }
}

fn entries(directory: &Path, suffix: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut paths: Vec<_> =
        paths.filter(|path| path.as_os_str().as_encoded_bytes().ends_with(suffix.as_bytes())).collect();
    paths.sort();
    paths
}

/// The directories of pieces that `path` is or holds.
pub fn find(path: &Path) -> Vec<PathBuf> {
    if entries(path, SUFFIX).is_empty() { entries(path, DIRECTORY_SUFFIX) } else { vec![path.to_owned()] }
}

fn read(file: &Path) -> Result<Piece<Process>, String> {
    let open = || File::open(file).map(BufReader::new).map_err(serde_json::Error::io);
    let piece = open().and_then(serde_json::from_reader::<_, Piece<Process>>);
    let format = |piece: Piece<serde::de::IgnoredAny>| piece.format;
    let format =
        piece.as_ref().map(|piece| piece.format).or_else(|_| open().and_then(serde_json::from_reader).map(format));
    if let Some(format) = format.ok().filter(|&format| format > FORMAT) {
        return Err(format!("it has format {format}, which needs a newer popmeter"));
    }
    let piece = piece.map_err(|error| error.to_string())?;
    let is_consistent = piece.process.measurement.iter().all(|own| {
        own.recording.is_consistent() && own.closing_call.is_none_or(|node| (node as usize) < own.recording.nodes.len())
    });
    (is_consistent && piece.rank < piece.size && piece.size <= MOST_RANKS)
        .then_some(piece)
        .ok_or("it contradicts itself".into())
}

/// A piece that cannot be read costs only its rank.
pub fn merge(directory: &Path, namer: Namer, destination: &Destination) -> Result<Finished, String> {
    let (mut pieces, mut unreadable) = (BTreeMap::new(), BTreeMap::new());
    for file in entries(directory, SUFFIX) {
        let name = file.file_name().unwrap_or_default().to_string_lossy().into_owned();
        match read(&file) {
            Ok(piece) => _ = pieces.insert(piece.rank, piece),
            Err(error) => _ = unreadable.insert(name.clone(), format!("{name:?} cannot be read: {error}")),
        }
    }
    let Some(first) = pieces.values().next() else {
        return Err(unreadable.into_values().next().unwrap_or("there is no piece in it".into()));
    };
    let (size, scope, program) = (first.size, first.scope, first.process.program.clone());
    if let Some(other) = pieces.values().find(|piece| piece.size != size) {
        return Err(format!("it has pieces of runs on {size} and on {} ranks. Give each run a directory", other.size));
    }
    let pieces = std::cell::RefCell::new(pieces);
    let take_part = async |link: popmeter_transport::Simulated| {
        let missing = || {
            let why = unreadable.get(&format!("{}{SUFFIX}", link.rank())).cloned();
            let measurement = Err(why.unwrap_or(
                "it has left no piece. It was killed before its first snapshot, or lacked the preload".into(),
            ));
            Process { host: String::new(), program: program.clone(), measurement, notes: Vec::new() }
        };
        let process = pieces.borrow_mut().remove(&link.rank()).map_or_else(missing, |piece| piece.process);
        reduce(&link, process, None::<(_, fn() -> Progress)>, scope, namer, destination).await
    };
    let result = simulate(size, 0, take_part).results.into_iter().next().flatten().flatten();
    result.ok_or("internal error: the ranks have not come to an end")?.map_err(|failure| failure.to_string())
}
