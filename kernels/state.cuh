// The arrays that kernels work on. These structs are passed by value; launch.py reads their
// declarations to check and pack what the host gives, so keep to one field a line. An array that a
// fit has no use for is null.

// A chunk of a user's table, as it arrived.
struct Chunk {
  const u8* values;     // float32 or float64, at row * row_stride + feature * feature_stride
  const i64* starts;    // [row + 1] of a sparse table, whose values are its stored entries
  const i32* features;  // [entry] of a sparse table
  i64 first_row;        // in the whole table
  i64 n_rows;
  i64 row_stride;
  i64 feature_stride;
  i64 is_float64;
  i64 absent_is_missing;  // an entry that a sparse table does not store; otherwise it is 0
};

// Byte features, `width` to a group. A position is group * width + column.
struct Layout {
  const i32* features;  // [position], NONE for padding
  const i32* n_bins;    // [position]
  const i32* offsets;   // [group + 1]: the bins before a group, and the first is the tallest
  i32 n_groups;
  i32 width;  // a power of two
};

// The other features: wide, categorical or sparse.
struct Ragged {
  const i32* features;    // [position]
  const i64* offsets;     // [position + 1]: the bins before it
  const i32* starts;      // [group + 1]: first positions
  const i32* zero_codes;  // [position] of a sparse table
  const Segment* runs;    // [run]: the positions that one block searches; categorical ones first
  i32 n_groups;
  i32 n_runs;
  i32 n_categorical;
};

// A table's bin codes. A feature's home is its byte position, or ~position if it is ragged.
struct Bins {
  u8* rows;                  // [group][row][column]
  u8* columns;               // [home][row], unless the table is very wide
  u16* short_rows;           // [first position of the group * rows + row * its width + column]
  u16* short_columns;        // [~home][row]
  const i64* sparse_starts;  // [row * ragged groups + group], and one more
  const u32* sparse_cells;   // [entry]: offset of the position + code
  i64 n_rows;
  i32 width;
  i32 n_columns;  // which leave out the last group's padding
};

// What a node may do with a feature.
struct Rules {
  const i32* homes;         // [feature]
  const i32* ranks;         // [feature]: the step's random order
  const i32* directions;    // [feature]
  const i64* interactions;  // [feature][word]: the interaction sets that hold it
  i64* open_sets;           // [node][word]: those that hold all features above the node
  i32 n_words;
};

// Which rows are in which node. A partition reads one copy of the entries and writes the other.
struct Segments {
  i64* entries;      // [depth % 2][output][place]: lowest limb word << 32 | row
  u32* upper_limbs;  // [limb - 1][output][row]
  Segment* bounds;   // [node]
  i64* roots;        // [output][g, h, rows], to be summed over all processes
  i64* tile_starts;  // [node of the level + 1]: the partition tiles before it
  i64* moved;        // [node of the level]: rows sent right << 32 | rows sent left, or into a root
  i64* left_rows;    // [node of the level]: rows sent left, to be summed over all processes
  i64 n_rows;
  i32 n_outputs;
};

// The growing trees of a step.
struct Trees {
  Node* nodes;       // [node]
  Branch* branches;  // [node]: all that a traversal needs, in one 16-byte load
  u32* sets;         // [set][word]
  Level* level;
  Scale* scales;  // [output]
  i32 set_words;
};

// What one level has to build.
struct Work {
  Job* jobs;         // [job]
  i64* job_starts;   // [job + 1]: the rows of the jobs before it
  i32* pool_nodes;   // [pool]
  i64* pool_starts;  // [pool + 1]: the rows of the pooled jobs before it
  Counts* counts;
};

// A histogram is i64 [group][bin][word][column] for the byte features, and i64 [offset of the
// position + bin][word] for the ragged ones. Each kind has its own memory. The words of a bin are g
// and h, or both in one (see `words_per_bin`). In `sums` a group has room for two words, which
// ragged features always use. A kept histogram takes one slot for each word.
struct Histograms {
  i64* sums;  // [pool], then one byte group for each block of search_splits; zero between uses
  i64* kept;  // [depth % 2][slot], as prefix sums except for categorical features
  i64 size;   // the numbers in a histogram of two words
  i32 n_pools;
  i32 n_slots;
};

// Each node's best split in each byte group, and then in each ragged run.
struct Candidates {
  Candidate* splits;  // [group or run][node of the level]
  u32* sets;          // [categorical run][node of the level][word]
  i32 level_size;
  i32 n_groups;
  i32 n_runs;
};

// Where a node's sums fit 32 bits each, a word of g << 32 | h halves the traffic. Since h is never
// negative, such words can be added as they are.
__device__ __forceinline__ int words_per_bin(const Node& node, const Scale& scale) {
  return node.rows <= ROWS_PER_FLUSH && scale.limbs == 1 ? 1 : 2;
}

// The start of a kept histogram in `Histograms::kept`.
__device__ __forceinline__ i64 slot_start(const Histograms& histograms, int depth, int slot) {
  return (i64(depth & 1) * histograms.n_slots + slot) * (histograms.size / 2);
}

__device__ __forceinline__ i64* entries_of(const Segments& segments, int depth, int output) {
  return segments.entries + (i64(depth & 1) * segments.n_outputs + output) * segments.n_rows;
}

__device__ __forceinline__ u32* upper_limbs_of(const Segments& segments, int limb, int output) {
  return segments.upper_limbs + (i64(limb - 1) * segments.n_outputs + output) * segments.n_rows;
}
