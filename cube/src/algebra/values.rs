//! Works out the rows of a result, one at a time.

use std::io::{Read, Seek, Write};

use super::{Error, Operand, Operation, Plan};
use crate::{Row, ValueType, Writer};

/// A row in the making. Counts are summed apart, so that a small difference of large ones is exact.
struct Sum {
    value_type: ValueType,
    reals: Vec<f64>,
    counts: Vec<i128>,
}

impl Sum {
    fn new(value_type: ValueType, width: usize) -> Self {
        Self { value_type, reals: vec![0.0; width], counts: vec![0; width] }
    }

    fn add(&mut self, row: &Row, columns: &[usize]) {
        match row {
            Row::Real(values) => values.iter().zip(columns).for_each(|(&value, &column)| {
                self.reals[column] = self.value_type.combine(self.reals[column], value);
            }),
            Row::Count(values) => {
                values.iter().zip(columns).for_each(|(&value, &column)| self.counts[column] += i128::from(value));
            }
        }
    }

    fn subtract(&mut self, row: &Row, columns: &[usize]) {
        match row {
            Row::Real(values) => values.iter().zip(columns).for_each(|(value, &column)| self.reals[column] -= value),
            Row::Count(values) => {
                values.iter().zip(columns).for_each(|(&value, &column)| self.counts[column] -= i128::from(value));
            }
        }
    }

    fn divided(self, divisor: usize) -> Row {
        if self.value_type == ValueType::COUNT {
            return Row::Count(self.counts.into_iter().map(|count| count.try_into().unwrap_or(u64::MAX)).collect());
        }
        let total = |(real, count): (f64, i128)| if count == 0 { real } else { real + count as f64 };
        Row::Real(self.reals.into_iter().zip(self.counts).map(|sums| total(sums) / divisor as f64).collect())
    }
}

impl Plan {
    /// `operands` are those whose anchors made the plan, in the same order.
    pub fn write_rows<R: Read + Seek>(
        &self,
        operands: &mut [Operand<R>],
        writer: &mut Writer<impl Write + Seek>,
    ) -> Result<(), Error> {
        (0..self.recipes.len()).try_for_each(|metric| self.write_metric(metric, operands, writer))
    }

    fn write_metric<R: Read + Seek>(
        &self,
        metric: usize,
        operands: &mut [Operand<R>],
        writer: &mut Writer<impl Write + Seek>,
    ) -> Result<(), Error> {
        let (recipe, value_type) = (&self.recipes[metric], self.anchor.metrics[metric].value_type);
        let mut layouts = Vec::new();
        for &(operand, index) in &recipe.terms {
            let Operand { anchor, reader } = &mut operands[operand];
            let layout = reader.layout(anchor, index).map_err(|error| Error::Read { operand, error })?;
            layouts.extend(layout.map(|layout| (operand, layout)));
        }
        let mut parts = Vec::new();
        for (term, (operand, layout)) in layouts.iter().enumerate() {
            parts.extend(layout.cnodes().filter_map(|cnode| Some((self.cnodes[*operand][cnode]?, term, cnode))));
        }
        parts.sort_unstable();

        let divisor = if self.operation == Operation::Mean && value_type.is_additive() { recipe.runs } else { 1 };
        for parts in parts.chunk_by(|a, b| a.0 == b.0) {
            let mut sum = Sum::new(value_type, self.anchor.locations.len());
            for &(_, term, cnode) in parts {
                let (operand, ref layout) = layouts[term];
                let Operand { anchor, reader } = &mut operands[operand];
                match reader.own_row(anchor, layout, cnode).map_err(|error| Error::Read { operand, error })? {
                    Some(row) if self.operation == Operation::Diff && operand > 0 => {
                        sum.subtract(&row, &self.columns[operand])
                    }
                    Some(row) => sum.add(&row, &self.columns[operand]),
                    None => {}
                }
            }
            let row = sum.divided(divisor);
            if row.reals().any(|value| value != 0.0) {
                writer.row(&self.anchor, metric, parts[0].0, &row)?;
            }
        }
        Ok(())
    }
}
