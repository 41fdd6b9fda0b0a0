//! A report as an assessment in Markdown, for a reader who has neither the profile nor popmeter.

use std::fmt::{self, Formatter};

use super::advice::{cure, place, samples};
use super::computation::{loop_place, width_name};
use super::report_text::{Layout, ReportText, View};
use super::summary::{estimated, not_available};
use super::totals::{budget_error, size_class};
use crate::format::call_paths::PathToLabel;
use crate::format::markdown::{escaped, table};
use crate::format::units::{count, grouped, percent, scaled, seconds};
use crate::models::standard::GOOD_EFFICIENCY;
use crate::numeric::LISTED_CALL_PATHS;
use crate::report::Report;
use crate::report::trees::{EfficiencyLine, Model};
use crate::sections::devices::Gpu;

struct Assessment<'a>(ReportText<'a>);

impl Report {
    /// The assessment, with the efficiency tree of `model`. No text from the profile can act as markup in it.
    pub fn markdown(&self, model: Model, layout: Layout) -> impl fmt::Display {
        Assessment(ReportText { report: self, model, layout, view: View::Full })
    }
}

fn paragraph(f: &mut Formatter<'_>, text: &str) -> fmt::Result {
    writeln!(f, "{}\n", escaped(text))
}

fn list(f: &mut Formatter<'_>, items: impl IntoIterator<Item = String>) -> fmt::Result {
    items.into_iter().try_for_each(|item| writeln!(f, "- {}", escaped(&item)))?;
    writeln!(f)
}

impl fmt::Display for Assessment<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (text, report) = (&self.0, self.0.report);
        writeln!(f, "# Performance assessment: {}\n", escaped(&text.subject()))?;
        self.summary(f)?;
        self.setup(f)?;
        self.efficiencies(f)?;
        self.budget(f)?;
        self.findings(f)?;
        self.device_work(f)?;
        self.computation(f)?;
        self.loops(f)?;
        self.mpi_functions(f)?;
        writeln!(f, "## Limits of this assessment\n")?;
        let overhead = report.measurement.estimated_overhead;
        let overhead =
            overhead.map(|share| format!("Measuring is estimated to have taken {} of the time.", percent(share)));
        list(
            f,
            text.not_checked()
                .map(|check| format!("Not checked: {check}"))
                .chain(report.notes.iter().cloned())
                .chain(overhead),
        )
    }
}

impl Assessment<'_> {
    fn summary(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (text, report) = (&self.0, self.0.report);
        writeln!(f, "## Summary\n")?;
        for warning in &report.warnings {
            writeln!(f, "> **Warning.** {}\n", escaped(warning))?;
        }
        if let Some(parallel) = report.gpu.as_ref().and_then(|gpu| gpu.model.parallel) {
            paragraph(
                f,
                &format!("Device Parallel Efficiency is {parallel:.3}: that share of the GPUs' time is in kernels."),
            )?;
        }
        if let Some(parallel) = report.standard.parallel {
            paragraph(
                f,
                &format!("Parallel Efficiency is {parallel:.3}: that share of all threads' time is computation."),
            )?;
        }
        match &report.advice.findings[..] {
            [] => paragraph(f, &format!("Advice: {}", text.health())),
            findings => list(f, findings.iter().map(|finding| format!("{}.", text.headline(finding)))),
        }
    }

    fn setup(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Report { setup, ranks, nodes, runtime, machine, measured_by, .. } = self.0.report;
        let listed = |items: Vec<String>, separator| (!items.is_empty()).then(|| items.join(separator));
        let more = if nodes.count > setup.hosts.len() { ", ..." } else { "" };
        let binding = setup.binding.iter().map(|(rank, cpus)| format!("rank {rank}: {cpus}"));
        let variables = setup.variables.iter().map(|(name, value)| format!("{name}={value}"));
        let unknown = |text: &Option<String>| Some(text.clone().unwrap_or("not recorded".into()));
        let rows = [
            ("Command", unknown(&setup.command)),
            ("Started", setup.start.clone()),
            ("Runtime", Some(seconds(*runtime))),
            ("Hosts", Some(format!("{} ({}{more})", grouped(nodes.count as u64), setup.hosts.join(", ")))),
            ("Processor", setup.processor.clone()),
            ("GPUs", setup.gpu.clone()),
            ("MPI", setup.mpi.clone()),
            ("Ranks", Some(grouped(*ranks as u64))),
            ("Threads per rank", listed(setup.threads_per_rank.iter().map(usize::to_string).collect(), " or ")),
            ("OpenMP runtime", setup.openmp.clone()),
            ("OpenMP settings", listed(variables.collect(), " ")),
            ("Binding (logical CPUs of each thread)", unknown(&listed(binding.collect(), ". "))),
            ("Most memory of a rank", machine.map(|machine| scaled(machine.peak_memory as f64, "B"))),
            ("Measured by", Some(measured_by.clone().unwrap_or("popmeter".into()))),
        ];
        let meters = self.0.node_meters().map(|(title, figures)| (title, Some(figures.join(", "))));
        let rows = rows.into_iter().chain(meters).filter_map(|(name, value)| Some([name.to_owned(), value?]));
        writeln!(f, "## Set-up\n\n{}", table(["Item", "Value"], "ll", rows))
    }

    fn efficiencies(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let name = Model::NAMES.iter().find(|(_, model)| *model == self.0.model).map_or("", |(name, _)| name);
        let rule = match self.0.model {
            Model::Additive => "The losses of the parts, each 1 minus its value, add up to that of their parent",
            _ => "Each efficiency is the product of its parts",
        };
        writeln!(f, "## Efficiencies\n")?;
        paragraph(
            f,
            &format!(
                "This is the {name} model of the POP methodology. {rule}. A value under {GOOD_EFFICIENCY} is low."
            ),
        )?;
        Self::tree(f, self.0.report.tree.of(self.0.model))?;
        if self.0.report.tree.gpu.is_empty() {
            return Ok(());
        }
        paragraph(f, "The GPUs have a tree of their own, in which each efficiency is the product of its parts.")?;
        Self::tree(f, &self.0.report.tree.gpu)
    }

    fn tree(f: &mut Formatter<'_>, lines: &[EfficiencyLine]) -> fmt::Result {
        let rows = lines.iter().map(|line| {
            let value = line.value.map_or_else(
                || not_available(line),
                |value| {
                    let low = if value < GOOD_EFFICIENCY { " (low)" } else { "" };
                    format!(
                        "{value:.3}{low}{}",
                        line.error.map(|error| format!(", {}", estimated(error))).unwrap_or_default()
                    )
                },
            );
            [format!("{}{}", "\u{b7}\u{2003}".repeat(line.depth), line.name), value, line.meaning.to_owned()]
        });
        writeln!(f, "{}", table(["Efficiency", "Value", "Definition"], "lll", rows))
    }

    fn budget(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let text = &self.0;
        writeln!(f, "## Where the time goes\n")?;
        paragraph(f, &format!("This is all time{}, divided without overlap.", text.summed()))?;
        let (entries, rest) = text.shown_budget();
        let row = |title: &str, time, remark| [title.to_owned(), seconds(time), text.share(time), remark];
        let rows = entries.iter().map(|entry| row(entry.title, entry.time, budget_error(entry)));
        let rest = (rest > 0.0).then(|| row("Smaller losses", rest, String::new()));
        writeln!(f, "{}", table(["Part", "Time", "Share", "Error"], "lrrl", rows.chain(rest)))
    }

    fn findings(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (text, findings) = (&self.0, &self.0.report.advice.findings);
        if findings.is_empty() {
            return Ok(());
        }
        writeln!(f, "## Findings\n")?;
        paragraph(
            f,
            "These times are parts of the runtime. Each is the most that a fix could save, and they may overlap.",
        )?;
        for (finding, number) in findings.iter().zip(1..) {
            writeln!(f, "### {number}. {}\n", escaped(&text.headline(finding)))?;
            paragraph(f, &text.details(finding))?;
            if !finding.call_paths.is_empty() {
                let labels = text.labels(&Vec::from_iter(finding.call_paths.iter().map(place)), 0);
                let rows = finding
                    .call_paths
                    .iter()
                    .zip(labels)
                    .map(|(loss, label)| [label, seconds(loss.time) + &samples(loss)]);
                writeln!(f, "{}", table(["Where", "Lost there"], "lr", rows))?;
            }
            writeln!(f, "**What to do.** {}\n", escaped(cure(finding)))?;
        }
        Ok(())
    }

    fn device_work(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let paths = self.0.report.gpu.as_ref().map(Gpu::longest_work).unwrap_or_default();
        if paths.is_empty() {
            return Ok(());
        }
        writeln!(f, "## Kernels and copies\n")?;
        paragraph(f, "These times are sums over all devices and streams, and so may overlap.")?;
        let labels = self.0.labels(&Vec::from_iter(paths.iter().map(|path| PathToLabel::of(&path.path))), 0);
        let rows = paths.iter().zip(labels).take(LISTED_CALL_PATHS).map(|(path, label)| {
            let balance = path.balance.map_or("-".into(), |balance| format!("{balance:.2}"));
            let bytes = if path.bytes > 0 { scaled(path.bytes as f64, "B") } else { "-".into() };
            [label, seconds(path.time), balance, grouped(path.calls), bytes]
        });
        writeln!(f, "{}", table(["Kernel or copy", "Time", "Balance", "Calls", "Bytes"], "lrrrr", rows))
    }

    fn computation(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let text = &self.0;
        let Some(functions) = text.report.hot_functions.as_ref().filter(|all| !all.is_empty()) else { return Ok(()) };
        writeln!(f, "## Functions that compute most\n")?;
        paragraph(
            f,
            &format!("This is useful time{}. The balance is its mean divided by the largest.", text.summed()),
        )?;
        let labels = text.labels(&Vec::from_iter(functions.iter().map(|function| PathToLabel::of(&function.path))), 0);
        let rows = functions.iter().zip(labels).map(|(function, label)| {
            let balance = function.balance.map_or("-".into(), |balance| format!("{balance:.2}"));
            let samples = if function.samples > 0 { grouped(function.samples) } else { "-".into() };
            [label, seconds(function.time), text.share(function.time), balance, samples]
        });
        writeln!(f, "{}", table(["Function", "Time", "Share", "Balance", "Samples"], "lrrrr", rows))?;
        let libraries = text.library_shares().join(", ");
        if libraries.is_empty() { Ok(()) } else { paragraph(f, &format!("Useful time by library: {libraries}.")) }
    }

    fn loops(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let text = &self.0;
        let Some(loops) = text.report.hot_loops.as_ref().filter(|all| !all.is_empty()) else { return Ok(()) };
        writeln!(f, "## Loops that compute most\n")?;
        paragraph(
            f,
            "A loop's time leaves out the loops inside it. Its width is that of its floating-point arithmetic.",
        )?;
        let rows = loops.iter().take(LISTED_CALL_PATHS).map(|it| {
            let (time, samples) = (it.at.time, grouped(it.at.samples));
            [loop_place(it), it.at.function.clone(), width_name(it.width), seconds(time), text.share(time), samples]
        });
        writeln!(f, "{}", table(["Loop", "Function", "Width", "Time", "Share", "Samples"], "lllrrr", rows))
    }

    fn mpi_functions(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (text, report) = (&self.0, self.0.report);
        if report.mpi_functions.is_empty() {
            return Ok(());
        }
        writeln!(f, "## MPI functions\n")?;
        let windows = report.replay.filter(|replay| replay.sampled).map(|replay| count(replay.windows, "window"));
        let estimate =
            windows.map(|windows| format!(" It is estimated from {windows} of the run.")).unwrap_or_default();
        paragraph(
            f,
            &format!(
                "These are all calls{}. Waiting is the part of the time that is spent waiting for other ranks.{estimate}",
                text.summed()
            ),
        )?;
        let rows = report.mpi_functions.iter().map(|function| {
            let sizes = function
                .sizes
                .iter()
                .flatten()
                .map(|sizes| format!("{}: {}", size_class(sizes), grouped(sizes.messages)));
            [
                function.name.clone(),
                seconds(function.time),
                function.waiting.map_or("-".into(), seconds),
                grouped(function.calls),
                scaled(function.bytes as f64, "B"),
                Vec::from_iter(sizes).join("; "),
            ]
        });
        writeln!(f, "{}", table(["Function", "Time", "Waiting", "Calls", "Bytes", "Messages by size"], "lrrrrl", rows))
    }
}
