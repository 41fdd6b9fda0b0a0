//! Finds the loops in a function's control flow graph, whose nodes are its instructions.
//!
//! A depth-first search from the function's entry finds the *back edges*: those that lead to an instruction which is still
//! being visited. Such an instruction is the *header* of a loop, and the loop has all that reaches one of its back edges
//! without passing the header. So the order of the code in memory does not matter.

use popmeter_arch::{ControlFlow, Instruction};

/// One loop. Instructions are known by their index in the function.
pub(crate) struct Loop {
    pub header: usize,
    /// The instructions from which its back edges start.
    pub latches: Vec<usize>,
    /// The index of the loop that it lies in.
    pub parent: Option<usize>,
}

/// The loops of one function.
pub(crate) struct LoopNests {
    /// An inner loop comes before those around it.
    pub loops: Vec<Loop>,
    /// For each instruction, the innermost loop that it is in.
    pub innermost: Vec<Option<usize>>,
    pub successors: Vec<Vec<usize>>,
    pub predecessors: Vec<Vec<usize>>,
}

/// For each instruction, those that can follow it. A jump through a table is taken to lead to all code that nothing else
/// leads to.
fn successors(code: &[Instruction]) -> Vec<Vec<usize>> {
    let at = |address| code.binary_search_by_key(&address, |instruction| instruction.address).ok();
    let of = |(index, instruction): (usize, &Instruction)| {
        let next = (index + 1 < code.len()).then_some(index + 1);
        match instruction.flow {
            ControlFlow::Next => Vec::from_iter(next),
            ControlFlow::Branch(target) => next.into_iter().chain(at(target)).collect(),
            ControlFlow::Jump(target) => Vec::from_iter(at(target)),
            ControlFlow::IndirectJump | ControlFlow::Return => Vec::new(),
        }
    };
    let mut successors = Vec::from_iter(code.iter().enumerate().map(of));
    let mut is_reached = Vec::from_iter((0..code.len()).map(|index| index == 0));
    for (index, following) in successors.iter().enumerate() {
        if is_reached[index] || !code[index].is_padding {
            following.iter().for_each(|&next| is_reached[next] = true);
        }
    }
    let cases = Vec::from_iter((0..code.len()).filter(|&index| !is_reached[index] && !code[index].is_padding));
    // An interpreter's loop can have hundreds of such jumps and cases, so only a few jumps get the edges.
    for jump in (0..code.len()).filter(|&index| code[index].flow == ControlFlow::IndirectJump).take(8) {
        successors[jump].clone_from(&cases);
    }
    successors
}

/// For each instruction that the entry leads to, the times at which a depth-first search enters and leaves it.
fn search_times(successors: &[Vec<usize>]) -> Vec<Option<(usize, usize)>> {
    let mut times = vec![None; successors.len()];
    let (mut stack, mut now) = (Vec::from_iter(successors.first().map(|next| (0, 0, next.iter()))), 0);
    while let Some((index, entered, next)) = stack.last_mut() {
        now += 1;
        times[*index] = Some((*entered, now));
        match next.find(|&&next| times[next].is_none()) {
            Some(&next) => stack.push((next, now, successors[next].iter())),
            None => drop(stack.pop()),
        }
    }
    times
}

impl LoopNests {
    pub fn of(code: &[Instruction]) -> Self {
        let successors = successors(code);
        let times = search_times(&successors);
        let mut predecessors = vec![Vec::new(); code.len()];
        for index in (0..code.len()).filter(|&index| times[index].is_some()) {
            successors[index].iter().for_each(|&next| predecessors[next].push(index));
        }
        let mut nests = Self { loops: Vec::new(), innermost: vec![None; code.len()], successors, predecessors };
        let mut headers = Vec::from_iter((0..code.len()).filter_map(|index| Some((times[index]?, index))));
        headers.sort_unstable();
        for ((entered, left), header) in headers.into_iter().rev() {
            let is_below = |index: usize| times[index].is_some_and(|(start, end)| entered <= start && end <= left);
            let latches = Vec::from_iter(nests.predecessors[header].iter().copied().filter(|&from| is_below(from)));
            if !latches.is_empty() {
                nests.add(Loop { header, latches, parent: None }, is_below);
            }
        }
        nests
    }

    /// Adds a loop, after all that lie in it. Only instructions that are `below` its header in the search can be in it.
    fn add(&mut self, new: Loop, is_below: impl Fn(usize) -> bool) {
        let (id, mut pending) = (self.loops.len(), new.latches.clone());
        self.innermost[new.header] = Some(id);
        self.loops.push(new);
        while let Some(index) = pending.pop() {
            let entry = match self.around(index).last() {
                Some(outermost) if outermost == id => continue,
                Some(inner) => {
                    self.loops[inner].parent = Some(id);
                    self.loops[inner].header
                }
                None => {
                    self.innermost[index] = Some(id);
                    index
                }
            };
            pending.extend(self.predecessors[entry].iter().filter(|&&from| is_below(from)));
        }
    }

    /// The loops that an instruction is in, innermost first.
    pub fn around(&self, index: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(self.innermost[index], |&inner| self.loops[inner].parent)
    }
}

#[cfg(test)]
mod tests {
    use popmeter_arch::ControlFlow::{Branch, IndirectJump, Jump, Next, Return};

    use super::*;

    /// For each instruction, the headers of the loops around it, innermost first.
    fn headers(flows: &[ControlFlow]) -> Vec<Vec<usize>> {
        let instruction = |(&flow, address)| Instruction { address, flow, ..Instruction::default() };
        let nests = LoopNests::of(&Vec::from_iter(flows.iter().zip(0..).map(instruction)));
        (0..flows.len()).map(|index| nests.around(index).map(|id| nests.loops[id].header).collect()).collect()
    }

    #[test]
    fn nested_and_neighbouring_loops_are_told_apart() {
        let found = headers(&[Next, Next, Next, Branch(2), Branch(1), Branch(5), Return]);
        assert_eq!(found, [vec![], vec![1], vec![2, 1], vec![2, 1], vec![1], vec![5], vec![]]);
    }

    #[test]
    fn a_block_that_is_moved_out_of_line_stays_in_its_loop_and_makes_none() {
        // Instruction 5 jumps back into the loop, and 6 back to code that runs once.
        let found = headers(&[Branch(6), Next, Branch(5), Branch(2), Return, Jump(3), Jump(1)]);
        assert_eq!(found, [vec![], vec![], vec![2], vec![2], vec![], vec![2], vec![]]);
    }

    #[test]
    fn the_cases_of_a_switch_are_in_the_loop_around_it() {
        assert_eq!(headers(&[Next, IndirectJump, Jump(0), Return]), [vec![0], vec![0], vec![0], vec![]]);
    }
}
