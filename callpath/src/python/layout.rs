//! Where each version of CPython keeps what popmeter reads, in bytes from the start of a structure. The offsets are those
//! of `offsetof` in the interpreter's own headers, for 64-bit builds with a GIL.

/// The offset of `ob_type` in any object.
pub(super) const TYPE: usize = 8;
/// The offset of the length in a string, in a `bytes` object, and from 3.11 in a code object.
pub(super) const LENGTH: usize = 16;
/// The offset of `tp_basicsize` in a type. For code objects from 3.11, that is the offset of their bytecode.
pub(super) const BASIC_SIZE: usize = 32;
pub(super) const BYTES_DATA: usize = 32;
/// The offset of a string's bit fields `kind`, `compact` and `ascii`.
pub(super) const STRING_STATE: usize = 32;

/// How to tell which frames belong to one call of `_PyEval_EvalFrameDefault`, the interpreter's loop.
#[derive(Clone, Copy)]
pub(super) enum LoopCalls {
    /// Each call runs one frame.
    OneFrameEach,
    /// Each call has a `_PyCFrame` on the C stack, and its outermost frame has the flag `is_entry` at this offset.
    FlaggedFrame { is_entry: usize },
    /// Each call puts an extra frame on the C stack, which is known by its field `owner` at this offset.
    ExtraFrame { owner: usize },
}

/// The values of `owner` from this one up mark an extra frame.
pub(super) const FIRST_OWNER_OF_EXTRA_FRAMES: u8 = 3;
/// The offset of `previous` in the `_PyCFrame` of 3.11.
pub(super) const PREVIOUS_C_FRAME: usize = 16;

/// The encodings of the table that gives a line for each instruction.
#[derive(Clone, Copy)]
pub(super) enum LineTableFormat {
    /// `co_lnotab`, up to 3.9.
    Increments,
    /// `co_linetable` of 3.10 (PEP 626).
    Ranges,
    /// `co_linetable` from 3.11 (PEP 657).
    Locations,
}

#[derive(Clone, Copy)]
pub(super) struct Layout {
    /// The minor version of Python 3.
    pub minor: u8,
    /// In the thread state: the pointer to the innermost frame, or to a `_PyCFrame` that has it.
    pub frame: usize,
    /// In that `_PyCFrame`, if there is one: the pointer to the innermost frame.
    pub frame_in_c_frame: Option<usize>,
    pub loop_calls: LoopCalls,
    /// In a frame.
    pub previous: usize,
    pub code: usize,
    pub instruction: usize,
    /// If the frame's instruction is an index and not a pointer: the bytes that one step of it stands for.
    pub instruction_unit: Option<usize>,
    /// In a code object. The name is the qualified one from 3.11.
    pub file: usize,
    pub name: usize,
    pub first_line: usize,
    pub line_table: usize,
    pub line_table_format: LineTableFormat,
    /// In a string: its characters, if they are all ASCII and otherwise.
    pub ascii_data: usize,
    pub unicode_data: usize,
}

pub(super) const PYTHON_3_9: Layout = Layout {
    minor: 9,
    frame: 24,
    frame_in_c_frame: None,
    loop_calls: LoopCalls::OneFrameEach,
    previous: 24,
    code: 32,
    instruction: 104,
    instruction_unit: Some(1),
    file: 104,
    name: 112,
    first_line: 40,
    line_table: 120,
    line_table_format: LineTableFormat::Increments,
    ascii_data: 48,
    unicode_data: 72,
};
pub(super) const PYTHON_3_10: Layout = Layout {
    minor: 10,
    instruction: 96,
    instruction_unit: Some(2),
    line_table_format: LineTableFormat::Ranges,
    ..PYTHON_3_9
};
pub(super) const PYTHON_3_11: Layout = Layout {
    minor: 11,
    frame: 56,
    frame_in_c_frame: Some(8),
    loop_calls: LoopCalls::FlaggedFrame { is_entry: 68 },
    previous: 48,
    code: 32,
    instruction: 56,
    instruction_unit: None,
    file: 112,
    name: 128,
    first_line: 72,
    line_table: 136,
    line_table_format: LineTableFormat::Locations,
    ..PYTHON_3_10
};
pub(super) const PYTHON_3_12: Layout = Layout {
    minor: 12,
    frame_in_c_frame: Some(0),
    loop_calls: LoopCalls::ExtraFrame { owner: 70 },
    previous: 8,
    code: 0,
    first_line: 68,
    ascii_data: 40,
    unicode_data: 56,
    ..PYTHON_3_11
};
pub(super) const PYTHON_3_13: Layout = Layout { minor: 13, frame: 72, frame_in_c_frame: None, ..PYTHON_3_12 };
pub(super) const PYTHON_3_14: Layout =
    Layout { minor: 14, loop_calls: LoopCalls::ExtraFrame { owner: 74 }, ..PYTHON_3_13 };

impl Layout {
    /// The layout of Python 3.`minor`, if that is known.
    pub fn of(minor: u8) -> Option<Self> {
        let known = [PYTHON_3_9, PYTHON_3_10, PYTHON_3_11, PYTHON_3_12, PYTHON_3_13, PYTHON_3_14];
        known.into_iter().find(|layout| layout.minor == minor)
    }

    pub fn has_qualified_names(&self) -> bool {
        matches!(self.line_table_format, LineTableFormat::Locations)
    }
}
