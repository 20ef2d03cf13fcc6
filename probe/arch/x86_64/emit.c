/* Writes a finished layout out as patches. */
#include <sys/param.h>

#include "probe/arch/x86_64/pieces.h"
#include "probe/patch/blanks.h"

/* Adjoining windows, whose instructions follow one another in the stub too. */
struct run {
	struct window window; /* the door is that of the first */
	size_t first_site;
	size_t first_label;
	struct run *leader; /* of the runs that refer to each other, and so form one patch */
	struct run *next;   /* in that patch */
	struct run *last;
	size_t first_edit; /* plus one */
};

/* A place in a stub. */
struct destination {
	struct run *run; /* NULL if the branch keeps its target in the module */
	size_t label;
};

struct pending_edit {
	uint64_t address;
	struct encoding code;
	struct destination destination;
	size_t next; /* of the same run, plus one */
};

struct pending_piece {
	size_t piece;
	size_t label;
};

struct emitter {
	struct layout *layout;
	const sites_t *sites;
	struct table_builder *table;
	VECTOR(struct run) runs;
	VECTOR(struct pending_edit) edits;
	VECTOR(struct pending_piece) pieces;
	uint32_t *labels; /* the piece at each */
	uint32_t flags;	  /* of the patch being written */
};

static int compare_windows(const void *a, const void *b)
{
	return COMPARE(window_start(a), window_start(b));
}

static bool continues(const struct window *run, const struct window *next)
{
	return run->region == next->region && next->first <= run->last + 1 &&
	       run->door != DOOR_CALL && next->door != DOOR_CALL;
}

static void find_runs(struct emitter *emitter)
{
	const sites_t *sites = emitter->sites;
	struct run *last = NULL;
	size_t site = 0, labels = 0;

	vector_sort(&emitter->layout->windows, compare_windows);
	vector_each(window, &emitter->layout->windows) {
		if (last && continues(&last->window, window))
			last->window.last = MAX(last->window.last, window->last);
		else
			last = vector_push(&emitter->runs, (struct run){ .window = *window });
	}
	vector_each(run, &emitter->runs) {
		while (site < sites->count &&
		       sites->items[site].instruction->address < window_start(&run->window))
			site++;
		run->first_site = site;
		run->first_label = labels;
		run->leader = run->last = run;
		labels += LABELS * (size_t)(run->window.last - run->window.first + 1);
	}
	emitter->labels = xcalloc(labels, sizeof(*emitter->labels));
}

/* The run that holds a moved byte. */
static struct run *run_at(const struct emitter *emitter, uint64_t address)
{
	struct run *run = emitter->runs.items;

	for (size_t count = emitter->runs.count; count > 1; count -= count / 2)
		run += window_start(&run[count / 2].window) <= address ? count / 2 : 0;
	return run;
}

static struct run *leader_of(struct run *run)
{
	while (run->leader != run)
		run = run->leader = run->leader->leader;
	return run;
}

static void join(struct run *one, struct run *other)
{
	one = leader_of(one);
	other = leader_of(other);
	if (one == other)
		return;
	other->leader = one;
	one->last->next = other;
	one->last = other->last;
}

static size_t label_of(const struct run *run, const struct instruction *instruction,
		       enum label label)
{
	return run->first_label + LABELS * (size_t)(instruction - run->window.first) + label;
}

static struct destination destination_of(const struct emitter *emitter, uint64_t target,
					 bool bypass)
{
	enum label label = bypass ? LABEL_AFTER_LANDING_MARK : LABEL_START;
	struct run *run;

	if (bypass && !(marks_at(emitter->layout, target) & MARK_MOVED)) {
		const struct region *region = code_region_at(emitter->layout->map, target);

		target = instruction_end(region_instruction_at(region, target));
		label = LABEL_AFTER_ENTRY;
	}
	run = run_at(emitter, target);
	return (struct destination){
		run, label_of(run, region_instruction_at(run->window.region, target), label)
	};
}

static bool is_bypass(const struct emitter *emitter, const struct instruction *branch)
{
	return marks_at(emitter->layout, branch->address) & MARK_BYPASS;
}

/* A moved branch uses its target's door if that keeps two patches apart. */
static struct destination destination_of_moved(const struct emitter *emitter, const struct run *run,
					       const struct instruction *branch)
{
	uint64_t target = instruction_target(branch);
	unsigned marks = marks_at(emitter->layout, target);

	if (!instruction_jumps(branch))
		return (struct destination){ 0 };
	if (is_bypass(emitter, branch))
		return destination_of(emitter, target, true);
	if (!(marks & MARK_MOVED) || ((marks & MARK_DOOR) && run_at(emitter, target) != run))
		return (struct destination){ 0 };
	return destination_of(emitter, target, false);
}

static void join_by_branches(struct emitter *emitter, struct run *run)
{
	for (const struct instruction *at = run->window.first; at <= run->window.last; at++) {
		struct destination destination = destination_of_moved(emitter, run, at);

		if (destination.run)
			join(run, destination.run);
	}
}

static void plan_edit(struct emitter *emitter, struct run *run, uint64_t address,
		      struct encoding code, struct destination destination)
{
	vector_push(&emitter->edits,
		    (struct pending_edit){ address, code, destination, run->first_edit });
	run->first_edit = emitter->edits.count;
}

static void plan_door(struct emitter *emitter, const struct window *window)
{
	uint64_t start = window_start(window);
	struct destination destination = destination_of(emitter, start, false);
	struct encoding code = encode_jump();

	if (window->door == DOOR_SHORT_JUMP)
		code = encode_short_jump(start, window->relay);
	else if (window->door == DOOR_CALL)
		code = encode_padded_call(window_size(window));
	plan_edit(emitter, destination.run, start, code, destination);
}

static void plan_relay(struct emitter *emitter, const struct relay *relay)
{
	struct destination destination = destination_of(emitter, relay->target, relay->bypass);

	join(destination.run, run_at(emitter, relay->address));
	join(destination.run, run_at(emitter, relay->address + MACHINE_JUMP_SIZE - 1));
	plan_edit(emitter, destination.run, relay->address, encode_jump(), destination);
}

static void plan_redirect(struct emitter *emitter, const struct redirect *redirect)
{
	const struct instruction *branch = redirect->branch;
	const uint8_t *bytes = module_bytes(emitter->layout->map->module, branch->address, 1);
	struct destination destination =
		destination_of(emitter, instruction_target(branch), is_bypass(emitter, branch));

	plan_edit(emitter, destination.run, branch->address,
		  encode_redirected(branch, bytes, redirect->relay), destination);
}

/* This also has the runtime check every byte that the stub stands for. */
static void plan_traps(struct emitter *emitter, struct run *run)
{
	uint64_t end = instruction_end(run->window.last);

	for (uint64_t at = window_start(&run->window); at < end;) {
		size_t size = 0;

		while (at + size < end && size < sizeof((struct encoding){ 0 }.bytes) &&
		       !(marks_at(emitter->layout, at + size) & MARK_TAKEN))
			size++;
		if (size)
			plan_edit(emitter, run, at, encode_traps(size), (struct destination){ 0 });
		at += size ?: 1;
	}
}

static void plan_edits(struct emitter *emitter)
{
	const struct layout *layout = emitter->layout;

	vector_each(run, &emitter->runs) {
		join_by_branches(emitter, run);
		plan_traps(emitter, run);
	}
	vector_each(window, &layout->windows)
		if (window->door)
			plan_door(emitter, window);
	vector_each(relay, &layout->relays)
		plan_relay(emitter, relay);
	vector_each(redirect, &layout->redirects)
		if (!(marks_at(layout, redirect->branch->address) & MARK_MOVED))
			plan_redirect(emitter, redirect);
}

static void add_instruction(struct emitter *emitter, const struct run *run,
			    const struct instruction *instruction, const struct patch_site *exit)
{
	struct table_builder *table = emitter->table;
	struct destination destination = destination_of_moved(emitter, run, instruction);

	pieces_add_instruction(table, emitter->layout, run->window.region, instruction, exit);
	if (instruction_calls(instruction) && run->window.door != DOOR_CALL)
		emitter->flags |= ABI_PATCH_UNPAIRED_CALL;
	if (!destination.run)
		return;
	table->pieces.items[table->pieces.count - 1].code.fixup = ABI_FIXUP_PIECE;
	vector_push(&emitter->pieces,
		    (struct pending_piece){ table->pieces.count - 1, destination.label });
}

static void add_run(struct emitter *emitter, const struct run *run)
{
	const struct window *window = &run->window;
	uint32_t start = (uint32_t)emitter->table->pieces.count;
	const struct patch_site *next = emitter->sites->items + run->first_site;
	const struct patch_site *end = emitter->sites->items + emitter->sites->count;

	if (window->door == DOOR_CALL)
		pieces_add_code(emitter->table, encode_drop_word(), ABI_FIXUP_NONE, 0);
	for (const struct instruction *at = window->first; at <= window->last; at++)
		add_instruction(
			emitter, run, at,
			pieces_add_points(emitter->table, at, &next, end,
					  &emitter->labels[label_of(run, at, LABEL_START)]));
	emitter->labels[run->first_label] = start;
	pieces_add_return(emitter->table, window->last);
}

static void add_edits(struct emitter *emitter, const struct run *run)
{
	struct table_builder *table = emitter->table;

	for (size_t number = run->first_edit; number;) {
		const struct pending_edit *edit = &emitter->edits.items[number - 1];
		const void *expected =
			module_bytes(emitter->layout->map->module, edit->address, edit->code.size);

		vector_push(&table->edits,
			    (struct abi_edit){
				    .address = edit->address,
				    .expected = table_builder_add_bytes(table, expected,
									edit->code.size),
				    .code = store_code(table, &edit->code, ABI_FIXUP_PIECE,
						       emitter->labels[edit->destination.label]),
			    });
		number = edit->next;
	}
}

static void add_patch(struct emitter *emitter, const struct run *leader)
{
	struct table_builder *table = emitter->table;
	struct abi_patch patch = table_builder_begin_patch(table);

	emitter->flags = 0;
	emitter->pieces.count = 0;
	for (const struct run *run = leader; run; run = run->next)
		add_run(emitter, run);
	vector_each(pending, &emitter->pieces)
		table->pieces.items[pending->piece].code.target = emitter->labels[pending->label];
	for (const struct run *run = leader; run; run = run->next)
		add_edits(emitter, run);
	patch.flags = emitter->flags;
	table_builder_end_patch(table, patch);
}

static void add_blanks(const struct layout *layout, sites_t *sites, struct table_builder *table)
{
	sites_t blanks = { 0 };

	vector_each(window, &layout->windows)
		for (struct instruction *at = window->first; at <= window->last; at++)
			list_blank_sites(layout->references, window->region, at, &blanks);
	add_blank_sites(sites, &blanks, table);
}

void layout_emit(struct layout *layout, sites_t *placed, struct table_builder *table)
{
	struct emitter emitter = { .layout = layout, .sites = placed, .table = table };

	if (table->flags & ABI_TABLE_EXTENSIBLE)
		add_blanks(layout, placed, table);
	find_runs(&emitter);
	plan_edits(&emitter);
	vector_each(run, &emitter.runs)
		if (run->leader == run)
			add_patch(&emitter, run);
	vector_free(&emitter.runs);
	vector_free(&emitter.edits);
	vector_free(&emitter.pieces);
	free(emitter.labels);
}
