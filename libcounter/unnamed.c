/* Maps that are passed by descriptor. */
#include "libcounter/create.h"
#include "libcounter/maps.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

int tally_map_create_unnamed(const struct tally_options *options, int *out, struct tally_map **map)
{
	struct tally_recipe recipe;
	int err = tally_recipe_make(options, &recipe);
	int fd;

	if (err || recipe.options.kind == TALLY_LIVE_GAUGE)
		return -EINVAL;
	fd = memfd_create("tally", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (fd < 0)
		return -errno;
	err = tally_format(fd, &recipe);
	if (!err && fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0)
		err = -errno;
	if (!err)
		err = tally_map_attach(fd, map);
	if (err) {
		close(fd);
		return err;
	}
	*out = fd;
	return 0;
}
