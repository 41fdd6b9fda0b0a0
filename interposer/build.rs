//! Joins `api/signatures.txt` and `api/meanings.txt` into one row for each measured MPI function. The macro `calls!` in
//! `src/adapters/mpi/exports.rs` turns those rows into entry points. This script also says how the library is linked.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::process::Command;

const SIGNATURES: &str = include_str!("api/signatures.txt");
const ERRATA: &str = include_str!("api/errata.txt");
const MEANINGS: &str = include_str!("api/meanings.txt");

/// The calls of "transfers" rows that are short and frequent enough to get their own copy of the hot path.
const HOT: [&str; 6] = ["Send", "Isend", "Irecv", "Barrier", "Allreduce", "Bcast"];

/// A parameter's type, as `signatures.txt` spells it, and its name.
type CParameter<'a> = (&'a str, &'a str);

/// The lines of a file that are neither empty nor comments.
fn content(text: &str) -> impl Iterator<Item = &str> {
    text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'))
}

/// The parameters of each procedure of the standard, by its name without the prefix.
fn signatures() -> BTreeMap<&'static str, Vec<CParameter<'static>>> {
    let parse = |line: &'static str| {
        let (name, parameters) = line.trim_end_matches(')').split_once('(').expect("a signature has parameters");
        (name, parameters.split(", ").filter_map(|parameter| parameter.rsplit_once(' ')).collect())
    };
    content(SIGNATURES).chain(content(ERRATA)).map(parse).collect()
}

/// The calls that a name in a row stands for, without their large-count forms.
fn variants_of(name: &str) -> Vec<String> {
    match name.strip_prefix('*') {
        Some(name) => vec![name.to_owned(), format!("I{}", name.to_lowercase()), format!("{name}_init")],
        None => vec![name.to_owned()],
    }
}

/// Whether a pattern under `[NotWrapped]` covers the call `name`, which may be a large-count form.
fn matches(pattern: &str, name: &str) -> bool {
    let name = name.strip_suffix("_c").unwrap_or(name);
    pattern.split_once('*').map_or(pattern == name, |(start, end)| name.starts_with(start) && name.ends_with(end))
}

/// The type in `library/arguments.rs` that a parameter is read as.
fn rust_type((c_type, name): CParameter<'_>) -> &'static str {
    match c_type {
        "int" => "Int",
        "Count" => "Long",
        "IntOrCount" => "IntOrLong",
        "int*" if name.ends_with("counts") => "IntCounts",
        "Count*" => "LongCounts",
        "int*" => "Ints",
        "void*" => "Buffer",
        "char*" => "StringArgument",
        "Status*" if name == "status" => "OneStatus",
        "Status*" => "ManyStatuses",
        "Comm" | "Datatype" | "Group" | "Op" | "Request" | "Win" => "Handle",
        "Comm*" | "Datatype*" | "Message*" | "Request*" | "Win*" => "Handles",
        _ => panic!("a meaning uses {name}, but its type {c_type} cannot be read"),
    }
}

/// Writes the row of `calls!` for one function. `meaning` is the text after the colon in `meanings.txt`.
fn row(prefix: &str, class: &str, name: &str, parameters: &[CParameter<'_>], meaning: &str) -> String {
    let (verb, expression) = meaning.split_once(' ').unwrap_or(("transfers", "Traffic::NONE"));
    let makes_request = parameters.last() == Some(&("Request*", "request")) && name != "Cancel";
    let mentioned = |code: &str| {
        let words: Vec<_> = code.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
        Vec::from_iter(parameters.iter().copied().enumerate().filter(|(_, (_, name))| words.contains(name)))
    };
    let list = |used: Vec<(usize, CParameter<'_>)>| {
        let describe = |(index, parameter): (usize, CParameter<'_>)| {
            format!("{}: {} = {index}", parameter.1, rust_type(parameter))
        };
        Vec::from_iter(used.into_iter().map(describe)).join(", ")
    };
    // Lists the parameters that a piece of code mentions, each with its type and its index.
    let reads = |code: &str| list(mentioned(code));
    // Lists the names of the expression's parameters of one type.
    let of_type = |wanted: &str| {
        let used = mentioned(expression).into_iter().filter(|(_, (c_type, _))| *c_type == wanted);
        Vec::from_iter(used.map(|(_, (_, name))| name)).join(", ")
    };
    let (datatypes, datatype_arrays) = (of_type("Datatype"), of_type("Datatype*"));
    let mpi = if expression.contains("mpi") { "mpi" } else { "_" };
    let traffic = expression.strip_suffix('?').map_or(format!("Ok({expression})"), str::to_owned);
    // Wraps code in a closure that reads its arguments after the real call, so that they need no register during it.
    // Datatypes are looked up before the call.
    let late = |input: &str, code: &str| {
        let mut used = mentioned(code);
        used.retain(|(_, (c_type, _))| *c_type != "Datatype");
        format!("#[inline(always)] move |{input}| with_arguments!(cx, [{}], {code})", list(used))
    };
    let (context, mut body) = match verb {
        "transfers" if !makes_request => ("measured cx", format!("cx.blocks(&move |{mpi}| {traffic})")),
        "transfers" => {
            let persistence = if name.contains("_init") { "Persistent" } else { "Once" };
            ("measured cx", format!("cx.makes(request, Persistence::{persistence}, &move |{mpi}| {traffic})"))
        }
        "completes" => {
            let words = format!("completion::words_for({})", expression.contains("array_of_statuses"));
            ("measured cx", format!("completion::complete::<{{ {words} }}>(cx, {})", late("cx", expression)))
        }
        "probes" => ("measured cx", format!("p2p::iprobe(cx, {})", late("cx", expression))),
        "custom" => ("measured cx", expression.to_owned()),
        "always" => ("always call", expression.to_owned()),
        _ => panic!("{name}: a meaning cannot start with {verb}"),
    };
    // The expression gets what is known of each datatype in place of its handle.
    if !datatypes.is_empty() {
        body = format!("datatypes::with(cx.mpi, [{datatypes}], #[inline(always)] move |[{datatypes}]| {body})");
    } else if !datatype_arrays.is_empty() {
        let blocks = if name.contains("eighbor") { "Neighbours" } else { "Peers(sendbuf)" };
        body = format!(
            "collectives::with_datatype_arrays(cx.mpi, comm, BlocksFor::{blocks}, [{datatype_arrays}], \
             move |[{datatype_arrays}]| {body})"
        );
    }
    let mut used = if matches!(verb, "completes" | "probes") { String::new() } else { reads(&body) };
    if verb == "transfers" && HOT.contains(&name) {
        let hot = match makes_request {
            false => format!("HotPath(cx).blocks({})", late(mpi, &traffic)),
            true => format!("HotPath(cx).makes({}, Persistence::Once, {})", late("", "request"), late(mpi, &traffic)),
        };
        // A datatype that must be watched takes a second copy of the code. No hot call has more than one.
        body = match &*datatypes {
            "" => hot,
            datatype => format!(
                "match Datatype::unless_at_risk(cx.mpi, {datatype}) {{ Some({datatype}) => {hot}, \
                 None => rarely(cx.call, {datatype}, #[inline(always)] |cx, {datatype}| {hot}) }}"
            ),
        };
        used = reads(&datatypes);
    }
    let arity = parameters.len();
    assert!(arity <= 13, "{name} has more arguments than entry.rs forwards");
    format!("{prefix}_{name} c\"{prefix}_{name}\" c\"P{prefix}_{name}\" {class} {arity} |{context}, {used}| {body};")
}

fn main() {
    let mut unclaimed = signatures();
    let mut table = String::from("calls! {\n");
    let mut class = "";
    let meanings = MEANINGS.replace("\n    ", " ");
    for line in content(&meanings) {
        if let Some(heading) = line.strip_prefix('[') {
            class = heading.trim_end_matches(']');
        } else if class == "NotWrapped" {
            unclaimed.retain(|name, _| !line.split(' ').any(|pattern| matches(pattern, name)));
        } else {
            let (names, meaning) = line.split_once(": ").unwrap_or((line, ""));
            for name in names.split(' ').flat_map(variants_of) {
                let plain =
                    unclaimed.remove_entry(&*name).unwrap_or_else(|| panic!("{name} is unknown or listed twice"));
                for (name, parameters) in [plain].into_iter().chain(unclaimed.remove_entry(&*format!("{name}_c"))) {
                    // Open MPI 4 has the persistent collectives as an extension.
                    let is_extension = names.starts_with('*') && name.ends_with("_init") && class != "PointToPoint";
                    for prefix in ["MPI"].into_iter().chain(is_extension.then_some("MPIX")) {
                        writeln!(table, "{}", row(prefix, class, name, &parameters, meaning))
                            .expect("a string takes any text");
                    }
                }
            }
        }
    }
    assert!(unclaimed.is_empty(), "api/meanings.txt does not mention {:?}", unclaimed.keys());
    let directory = std::env::var("OUT_DIR").expect("cargo sets OUT_DIR");
    std::fs::write(format!("{directory}/calls.rs"), table + "}\n").expect("OUT_DIR is writable");
    println!("cargo::rerun-if-changed=api");
    // The library must never be unloaded, since exit handlers and each thread's state point into it.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    // With this soname, a preloaded copy replaces one that the program is linked with, wherever each lies.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libpopmeter.so");
    // Each shared library that this one needed would enter the program's search order ahead of the program's own
    // choices. So the unwinder is linked statically, and `src/host/unwinding.rs` keeps it apart from the program's.
    println!("cargo::rustc-link-lib=static:-bundle=gcc_eh");
    println!("cargo::rustc-cdylib-link-arg=-Wl,--wrap=rust_eh_personality");
    keep_out_maths_library(&directory);
    link_allocation_error_hook(&directory);
}

/// Makes `-lm` find an empty archive. GNU's linker would otherwise record libm as needed, for code of Rust's standard library
/// that it then discards. A function of libm that really is called becomes an error.
fn keep_out_maths_library(directory: &str) {
    std::fs::write(format!("{directory}/libm.a"), "!<arch>\n").expect("OUT_DIR is writable");
    println!("cargo::rustc-cdylib-link-arg=-L{directory}");
    println!("cargo::rustc-cdylib-link-arg=-Wl,--no-undefined");
}

/// Compiles `alloc_error_hook.rs` by itself, since it needs an unstable feature, and links it into the library.
fn link_allocation_error_hook(directory: &str) {
    const SOURCE: &str = "alloc_error_hook.rs";
    let variable = |name| std::env::var(name).expect("cargo sets it");
    let object = format!("{directory}/alloc_error_hook.o");
    let status = Command::new(variable("RUSTC"))
        .env("RUSTC_BOOTSTRAP", "alloc_error_hook")
        .args([SOURCE, "--edition=2024", "--crate-type=lib", "--emit=obj", "-O", "--target", &variable("TARGET")])
        .args(["--crate-name=alloc_error_hook", "-o", &object])
        .status();
    assert!(status.is_ok_and(|status| status.success()), "{SOURCE} could not be compiled");
    println!("cargo::rustc-cdylib-link-arg={object}");
    println!("cargo::rerun-if-changed={SOURCE}");
}
