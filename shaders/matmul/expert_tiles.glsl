// Where things lie in the entry of a tile whose rows all have one expert. group_rows.comp writes it.

const uint EXPERT_COLUMN_WORD = 0;  // the expert's first column
const uint ROW_COUNT_WORD = 1;
const uint HEAD_WORDS = 4;  // the rows' numbers follow
