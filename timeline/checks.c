#include "timeline/checks.h"

#include <babeltrace2/babeltrace.h>
#include <dirent.h>
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/alloc.h"
#include "util/file.h"

#define METADATA_LIMIT (1 << 30)
#define METADATA_MAGIC 0x75d11d57
#define RECORD_SEPARATOR 0x1e /* begins a JSON text sequence */
#define INDEX_MAGIC 0xc1f1dcc1

/* In the byte order of the traced machine. */
struct metadata_packet {
	uint32_t magic;
	uint8_t uuid[16];
	uint32_t checksum, content_bits, packet_bits;
	uint8_t schemes[3], major, minor;
} __attribute__((packed));

/* These two are big-endian. */
struct index_header {
	uint32_t magic, major, minor, entry_size;
};

struct index_entry_start {
	uint64_t offset, packet_bits;
};

static int truncated(const char *directory, const char *file, struct error *error)
{
	return error_set(error, -EBADMSG, "the trace in %s is truncated: the end of %s is missing",
			 directory, file);
}

static bool packets_are_whole(const char *bytes, size_t size, bool swapped)
{
	for (size_t at = 0; at < size;) {
		const struct metadata_packet *packet = (const void *)(bytes + at);
		size_t content, length;

		if (size - at < sizeof(*packet))
			return false;
		content =
			(swapped ? __builtin_bswap32(packet->content_bits) : packet->content_bits) /
			8;
		length = (swapped ? __builtin_bswap32(packet->packet_bits) : packet->packet_bits) /
			 8;
		if (content < sizeof(*packet) || content > length || content > size - at)
			return false;
		at += length;
	}
	return true;
}

int check_metadata(const char *directory, const char *path, struct error *error)
{
	struct metadata_packet first = { 0 };
	bool swapped, in_packets;
	char *bytes;
	size_t size;
	int err = file_read(path, METADATA_LIMIT, &bytes, &size, error);

	if (err)
		return err;
	memcpy(&first, bytes, size < sizeof(first) ? size : sizeof(first));
	swapped = first.magic == __builtin_bswap32(METADATA_MAGIC);
	in_packets = swapped || first.magic == METADATA_MAGIC;
	if ((in_packets ? first.major == 2 : *bytes == RECORD_SEPARATOR) &&
	    !bt_get_maximal_mip_version())
		err = error_set(
			error, -EPROTONOSUPPORT,
			"the trace in %s is in CTF 2, which libbabeltrace2 %u.%u cannot read\n"
			"That takes version 2.1. Or record with 'lttng create --trace-format=ctf-1.8'.",
			directory, bt_version_get_major(), bt_version_get_minor());
	else if (!size || (in_packets && !packets_are_whole(bytes, size, swapped)))
		err = truncated(directory, "metadata", error);
	free(bytes);
	return err;
}

/* Where the last packet ends, or zero if the index does not tell. */
static uint64_t indexed_size(int index)
{
	struct index_entry_start last;
	struct index_header header;
	off_t entries, entry_size;

	if (read(index, &header, sizeof(header)) != sizeof(header) ||
	    be32toh(header.magic) != INDEX_MAGIC || !header.entry_size)
		return 0;
	entry_size = be32toh(header.entry_size);
	entries = (lseek(index, 0, SEEK_END) - (off_t)sizeof(header)) / entry_size;
	if (entries < 1 ||
	    pread(index, &last, sizeof(last), (off_t)sizeof(header) + (entries - 1) * entry_size) !=
		    sizeof(last))
		return 0;
	return be64toh(last.offset) + be64toh(last.packet_bits) / 8;
}

/* `name` is that of a file in the directory of indexes, which is open as `indexes`. */
static int check_stream(const char *directory, int indexes, const char *name, struct error *error)
{
	const char *ending = strrchr(name, '.');
	int index, err = 0;
	struct stat status;
	uint64_t size;
	char *path;

	if (!ending || strcmp(ending, ".idx") != 0)
		return 0;
	index = openat(indexes, name, O_RDONLY | O_CLOEXEC);
	if (index < 0)
		return 0;
	size = indexed_size(index);
	close(index);
	path = xasprintf("%s/%.*s", directory, (int)(ending - name), name);
	if (stat(path, &status) == 0)
		err = (uint64_t)status.st_size < size ? truncated(directory, basename(path), error)
						      : 0;
	else if (size && errno == ENOENT)
		err = error_set(error, -EBADMSG,
				"the trace in %s is incomplete: the stream %s is missing\n"
				"To draw the others all the same, remove index/%s too.",
				directory, basename(path), name);
	free(path);
	return err;
}

int check_streams(const char *directory, struct error *error)
{
	char *path = xasprintf("%s/index", directory);
	DIR *listing = opendir(path);
	int err = 0;

	free(path);
	if (!listing)
		return 0;
	for (const struct dirent *file; !err && (file = readdir(listing));)
		err = check_stream(directory, dirfd(listing), file->d_name, error);
	closedir(listing);
	return err;
}
