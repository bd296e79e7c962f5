// Times Weka's InfoGainAttributeEval.
// Arguments: a file of big-endian doubles (the classes, then each feature), rows, features and classes.
// It prints one line: the seconds, then each feature's gain in bits.
import java.io.*;
import weka.attributeSelection.InfoGainAttributeEval;
import weka.core.*;

public class WekaGains {
    public static void main(String[] arguments) throws Exception {
        int rows = Integer.parseInt(arguments[1]), features = Integer.parseInt(arguments[2]);
        double[][] values = new double[rows][features + 1];
        try (DataInputStream file = new DataInputStream(new BufferedInputStream(new FileInputStream(arguments[0])))) {
            for (int column = 0; column <= features; column++)
                for (double[] row : values) row[column] = file.readDouble();
        }
        FastVector labels = new FastVector(), attributes = new FastVector();
        for (int label = 0; label < Integer.parseInt(arguments[3]); label++) labels.addElement("" + label);
        attributes.addElement(new Attribute("class", labels));
        for (int feature = 0; feature < features; feature++) attributes.addElement(new Attribute("" + feature));
        Instances data = new Instances("data", attributes, rows);
        for (double[] row : values) data.add(new Instance(1, row));
        data.setClassIndex(0);

        long start = System.nanoTime();
        InfoGainAttributeEval gains = new InfoGainAttributeEval();
        gains.buildEvaluator(data);
        System.out.print((System.nanoTime() - start) / 1e9);
        for (int feature = 1; feature <= features; feature++) System.out.print(" " + gains.evaluateAttribute(feature));
    }
}
