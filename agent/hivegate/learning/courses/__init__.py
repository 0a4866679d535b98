"""How each kind of model is taught."""

from hivegate.learning.courses.base import Course
from hivegate.learning.courses.flow import GraftCourse, LoneCourse
from hivegate.learning.courses.names import NameCourse
from hivegate_models.bundle import Bundle
from hivegate_trainer.federation.bundles import is_fleets


def course_for(base: Bundle, runtime: str, seed: int = 0) -> Course:
    kind = NameCourse if base.network == "names" else GraftCourse if is_fleets(base) else LoneCourse
    return kind(base, runtime, seed)
