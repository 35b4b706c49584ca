from .active_learning.stopping import calibration_sufficient as calibration_sufficient
from .heads.discriminant_analysis import BayesianLDA as BayesianLDA
from .heads.discriminant_analysis import BayesianQDA as BayesianQDA
from .heads.softmax_regression import BayesianMixtureSoftmax as BayesianMixtureSoftmax
from .heads.softmax_regression import BayesianSoftmax as BayesianSoftmax
from .heads.softmax_regression import BayesianSTS as BayesianSTS
from .personalizer import Personalizer as Personalizer
from .personalizer import wrap as wrap
