/* Maps that are passed by descriptor. */
#include "libcounter/create.h"
#include "libcounter/maps.h"
#include "libcounter/vacancies.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

static int make_file(void)
{
	unsigned int filled = tally_vacancies_fill();
	int fd = memfd_create("tally", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	int result = fd < 0 ? -errno : fd;

	tally_vacancies_restore(filled);
	return result;
}

int tally_map_create_unnamed(const struct tally_options *options, int *out, struct tally_map **map)
{
	struct tally_recipe recipe;
	int err = tally_recipe_make(options, &recipe);
	int fd;

	if (err || recipe.options.kind == TALLY_LIVE_GAUGE)
		return -EINVAL;
	fd = make_file();
	if (fd < 0)
		return fd;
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
